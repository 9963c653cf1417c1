#include "io/remote.h"

#include <sched.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <unistd.h>

#include <array>
#include <atomic>
#include <csignal>
#include <mutex>
#include <string_view>

#include "base/error.h"

namespace mrfast {
namespace {

// A spin lock, because a signal handler must not wait for a mutex.
class SpinLock {
 public:
  void lock() {
    while (is_locked_.test_and_set(std::memory_order_acquire)) ::sched_yield();
  }
  void unlock() { is_locked_.clear(std::memory_order_release); }

 private:
  std::atomic_flag is_locked_;
};

struct Reply {
  int64_t file_id;
  uint64_t start;
  uint64_t end;
};

int fetcher_socket = -1;
std::string fetcher_cache_directory;
size_t page_bytes = 0;
SpinLock lock;  // guards fetcher_socket and the list at first_mapped
RemoteFile* first_mapped = nullptr;
struct sigaction previous_action{};

template <class Call>
void retry_on_eintr(Call call) {
  ssize_t result = call();
  while (result < 0 && errno == EINTR) result = call();
  // The fetcher was killed. A signal handler cannot throw, so the task exits and is retried.
  if (result <= 0) ::_exit(EXIT_FAILURE);
}

// The caller must hold `lock`.
Reply send_request(int64_t file_id, uint64_t offset, uint64_t size, std::string_view url = {}) {
  std::array<uint64_t, 3> request{static_cast<uint64_t>(file_id), offset, size};
  std::array<iovec, 2> parts{
      {{request.data(), sizeof request}, {const_cast<char*>(url.data()), url.size()}}};
  msghdr message{};
  message.msg_iov = parts.data();
  message.msg_iovlen = parts.size();
  Reply reply{};
  retry_on_eintr([&] { return ::sendmsg(fetcher_socket, &message, MSG_NOSIGNAL); });
  retry_on_eintr([&] { return ::recv(fetcher_socket, &reply, sizeof reply, 0); });
  return reply;
}

}  // namespace

struct FaultHandler {
  static bool make_readable(const char* address) {
    const std::scoped_lock guard(lock);
    for (const RemoteFile* file = first_mapped; file != nullptr; file = file->next_mapped_) {
      // A scan's first access to the last page may be beyond the file's end.
      if (address < file->data_ || address >= file->data_ + file->size_ + page_bytes) continue;
      const size_t page_offset = (address - file->data_) / page_bytes * page_bytes;
      if (page_offset >= file->size_) continue;
      const Reply reply = send_request(file->file_id_, page_offset, 1);
      return ::mprotect(file->data_ + reply.start, reply.end - reply.start, PROT_READ) == 0;
    }
    return false;
  }

  static void handle_signal(int signal_number, siginfo_t* fault, void* context) {
    const int saved_errno = errno;
    const bool is_handled =
        fault->si_code == SEGV_ACCERR && make_readable(static_cast<char*>(fault->si_addr));
    errno = saved_errno;
    if (is_handled) return;
    if ((previous_action.sa_flags & SA_SIGINFO) != 0) {
      previous_action.sa_sigaction(signal_number, fault, context);
    } else {
      ::sigaction(signal_number, &previous_action, nullptr);
      ::raise(signal_number);
    }
  }
};

void connect_fetcher(int socket, const std::string& cache_directory) {
  fetcher_socket = socket;
  fetcher_cache_directory = cache_directory;
  page_bytes = ::getpagesize();
  struct sigaction action{};
  action.sa_sigaction = FaultHandler::handle_signal;
  action.sa_flags = SA_SIGINFO | SA_ONSTACK;
  ::sigaction(SIGSEGV, &action, &previous_action);
}

bool RemoteFile::is_remote_path(const std::string& path) {
  return fetcher_socket >= 0 && !path.starts_with('/') && path.find("://") != std::string::npos;
}

RemoteFile::RemoteFile(const std::string& url) {
  const std::scoped_lock guard(lock);
  file_id_ = send_request(-1, 0, 0, url).file_id;
  if (file_id_ < 0) throw FileError(url, static_cast<int>(-file_id_));
}

RemoteFile::~RemoteFile() {
  const std::scoped_lock guard(lock);
  RemoteFile** link = &first_mapped;
  while (*link != nullptr && *link != this) link = &(*link)->next_mapped_;
  if (*link == this) *link = next_mapped_;
}

std::string RemoteFile::get_cache_path() const {
  return fetcher_cache_directory + "/" + std::to_string(file_id_);
}

void RemoteFile::fetch_range(uint64_t offset, uint64_t size) {
  if (offset >= cached_start_ && offset + size <= cached_end_) return;
  const std::scoped_lock guard(lock);
  const Reply reply = send_request(file_id_, offset, size);
  cached_start_ = reply.start;
  cached_end_ = reply.end;
}

void RemoteFile::enable_demand_paging(char* data, size_t size) {
  if (::mprotect(data, size, PROT_NONE) != 0) throw FileError(get_cache_path());
  const std::scoped_lock guard(lock);
  data_ = data;
  size_ = size;
  next_mapped_ = first_mapped;
  first_mapped = this;
}

}  // namespace mrfast
