// System calls that Python's os module lacks, or that must run while a task holds the GIL.

#include <fcntl.h>
#include <poll.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <unistd.h>

#include <csignal>
#include <cstdio>
#include <filesystem>
#include <system_error>
#include <thread>

#include "base/error.h"
#include "bindings/module.h"
#include "io/remote.h"

namespace mrfast {
namespace {

// Kills this process's group when the read end of `pipe` is closed, whatever ended the reader.
void kill_group_on_pipe_close(int pipe) {
  // A task that Ctrl-Z has stopped must resume when its parent exits, to detect the closed pipe.
  ::prctl(PR_SET_PDEATHSIG, SIGCONT);
  std::thread([pipe] {
    pollfd watched{.fd = pipe, .events = 0, .revents = 0};
    while (::poll(&watched, 1, -1) <= 0) {
    }
    ::kill(-::getpid(), SIGKILL);
  }).detach();
}

void exchange_paths(const std::string& first_path, const std::string& second_path) {
  if (::renameat2(AT_FDCWD, first_path.c_str(), AT_FDCWD, second_path.c_str(), RENAME_EXCHANGE) !=
      0)
    throw FileError(second_path);
}

// Replaces os.memfd_create, which is absent from Python builds for an old glibc, such as conda's.
int create_memory_file(const std::string& name) {
  const int descriptor = ::memfd_create(name.c_str(), MFD_CLOEXEC);
  if (descriptor < 0) throw FileError(name);
  return descriptor;
}

// Returns whether `path` was removed completely. Unlike shutil.rmtree, this function needs no 3 ms
// import, but it stops at the first error.
bool remove_tree(const std::string& path) {
  std::error_code error;
  // Avoids gil_scoped_release, whose destructor aborts when interpreter shutdown ends a daemon
  // thread.
  PyThreadState* const thread = PyEval_SaveThread();
  std::filesystem::remove_all(path, error);
  PyEval_RestoreThread(thread);
  return !error;
}

}  // namespace

void bind_system(py::module_& module) {
  module.def("kill_group_on_pipe_close", kill_group_on_pipe_close);
  module.def("exchange_paths", exchange_paths);
  module.def("create_memory_file", create_memory_file);
  module.def("remove_tree", remove_tree);
  module.def("connect_fetcher", connect_fetcher);
}

}  // namespace mrfast
