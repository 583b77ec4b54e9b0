#pragma once

#include <array>
#include <csignal>
#include <list>

#include "base/event_loop.h"
#include "launcher/spec/invocation_context.h"
#include "tree/net/link.h"

namespace ramify::resources {

using tree::net::Credentials;
using tree::net::Link;
using tree::net::Secret;

// The encrypted connection between a PBS relay and its task, which carries standard streams.
class PbsLink {
 public:
  // The first byte of each message. A stream ends with a message that has no other.
  enum class Tag : char { host_name, input, output, errors, exit_status };
  struct Events {
    Callback linked;
    std::function<void(Tag, std::string_view)> received;
    Callback lost;  // For the task, also if no connection was ever made.
  };

  // Sends what it reads from a descriptor. The credit of the link within that stream bounds what
  // can queue.
  class Reader {
   public:
    Reader(EventLoop& loop, Fd source, PbsLink& link, Tag tag)
        : source_(loop, std::move(source)), link_(link), tag_(tag) {
      drain();
    }
    void drain();

   private:
    FdWatcher source_;
    PbsLink& link_;
    Tag tag_;
    bool has_ended_ = false;
  };

  PbsLink(EventLoop& loop, const Credentials& credentials, Events events)
      : loop_(loop), credentials_(credentials), events_(std::move(events)) {}

  // The task may get through on several addresses. It chooses one by speaking first.
  void try_connection(Fd socket);
  void send(Tag tag, std::string_view data);
  void close() { link_->close(); }

 private:
  void on_connected(std::unique_ptr<Link> link);

  EventLoop& loop_;
  Credentials credentials_;
  Events events_;
  tree::net::Mux mux_;
  std::list<std::unique_ptr<Link>> handshakes_;
  std::unique_ptr<Link> link_;
};

// Files that hold a key for a process on another host. Only the user can read them, and the
// destructor removes them.
class KeyFiles {
 public:
  // It is not known which directories the other host shares, so each that allows it gets a copy.
  static Result<KeyFiles> write(const Secret& key, std::span<const std::string> directories);
  // Reads the first of the files that is here and is the user's own.
  static Result<Secret> read(std::span<const std::string> paths);

  KeyFiles(KeyFiles&&) = default;
  ~KeyFiles();

  const std::vector<std::string>& paths() const { return paths_; }

 private:
  KeyFiles() = default;

  std::vector<std::string> paths_;
};

inline constexpr std::array pbs_end_signals{SIGTERM, SIGINT, SIGHUP, SIGQUIT};

// Names the process, and sets up its signals as both ends need them.
Result<spec::InvocationContext> begin_pbs_role(const char* process_name);

}  // namespace ramify::resources
