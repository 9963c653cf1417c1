// Remote files, identified by URL. File and MappedFile read them like local files, so no format
// handles them separately.
//
// The fetcher process, mrfast/storage/remote/fetcher.py, keeps a sparse local cache file for each
// URL and downloads the requested ranges into it. File requests a range before each read. A
// MappedFile starts with all pages protected, and requests a page from the SIGSEGV handler. The
// fetcher is a separate process because the faulting thread may hold the GIL.
//
//   request  file id (8 bytes), offset (8), size (8); or -1, 0, 0 and a URL to open
//   reply    file id or -errno (8), start (8) and end (8) of the complete blocks now cached
//
// If a range cannot be fetched, the fetcher terminates the task, so only opening can throw here.
#pragma once

#include <cstdint>
#include <string>

namespace mrfast {

// Routes URLs to the fetcher at the packet socket `socket`. Its cache files are in
// `cache_directory`.
void connect_fetcher(int socket, const std::string& cache_directory);

// Not thread-safe, except that any thread may read the mapped pages.
class RemoteFile {
 public:
  static bool is_remote_path(const std::string& path);

  // Throws FileError if `url` cannot be opened.
  explicit RemoteFile(const std::string& url);
  RemoteFile(const RemoteFile&) = delete;
  RemoteFile& operator=(const RemoteFile&) = delete;
  ~RemoteFile();

  std::string get_cache_path() const;
  // Blocks until the cache file has `size` bytes from `offset`.
  void fetch_range(uint64_t offset, uint64_t size);
  // Fetches each page of `data` on first access. `data` maps the entire cache file, and must
  // outlive this object.
  void enable_demand_paging(char* data, size_t size);

 private:
  friend struct FaultHandler;

  int64_t file_id_;
  // The range of the latest reply, which usually also covers the next read.
  uint64_t cached_start_ = 0;
  uint64_t cached_end_ = 0;
  char* data_ = nullptr;
  size_t size_ = 0;
  RemoteFile* next_mapped_ = nullptr;
};

}  // namespace mrfast
