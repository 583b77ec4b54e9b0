#include "launcher/agent/get_thread.h"

#include <sys/socket.h>

#include <csignal>
#include <utility>

namespace ramify::agent {

GetThread::GetThread(int socket, const pmi::wire::Server& server, std::function<void()> on_end)
    : socket_(socket), server_(server), on_end_(std::move(on_end)) {
  // The default follows 'ulimit -s', which sites raise to gigabytes.
  constexpr std::size_t stack_size = std::size_t{256} * 1024;
  pthread_attr_t attributes;
  pthread_attr_init(&attributes);
  pthread_attr_setstacksize(&attributes, stack_size);
  const auto run = [](void* self) -> void* {
    static_cast<GetThread*>(self)->serve();
    return nullptr;
  };
  is_joinable_ = pthread_create(&thread_, &attributes, run, this) == 0;
  pthread_attr_destroy(&attributes);
}

std::string_view GetThread::join() {
  if (std::exchange(is_joinable_, false)) pthread_join(thread_, nullptr);
  return unanswered_;
}

// Without signals no call is interrupted, and so a reply is sent whole or the socket has ended.
void GetThread::serve() {
  sigset_t all;
  sigfillset(&all);
  pthread_sigmask(SIG_SETMASK, &all, nullptr);
  pmi::wire::ReplyBuffer buffer;
  for (ssize_t size = 0; (size = recv(socket_, request_.data(), request_.size(), 0)) > 0;) {
    const std::string_view request(request_.data(), size);
    const std::string_view reply = pmi::wire::answer_plain_get(server_, request, buffer);
    if (reply.empty()) {
      unanswered_ = request;
      break;
    }
    if (send(socket_, reply.data(), reply.size(), MSG_NOSIGNAL) < 0) break;
  }
  on_end_();
}

}  // namespace ramify::agent
