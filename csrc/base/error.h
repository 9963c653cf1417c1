// The exceptions that the core reports to users. Assertions are only for internal invariants.
#pragma once

#include <cerrno>
#include <stdexcept>
#include <string>
#include <system_error>
#include <utility>

namespace mrfast {

// A record or pair that cannot be read, shuffled or written. The message names the cause.
class RecordError : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

// An intermediate file or buffer cannot be decoded. The message is the file's path, if known.
class CorruptDataError : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

// A failed system call on a file; Python sees an OSError with that file name.
class FileError : public std::system_error {
 public:
  explicit FileError(std::string path, int code = errno)
      : std::system_error(code, std::generic_category()), path_(std::move(path)) {}
  const std::string& path() const { return path_; }

 private:
  std::string path_;
};

}  // namespace mrfast
