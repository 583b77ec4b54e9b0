#pragma once

#include <functional>
#include <list>
#include <map>
#include <optional>
#include <string>

#include "base/duration.h"
#include "pmi/messages.pb.h"

namespace ramify::pmi {

// The name service behind MPI_Publish_name and MPI_Lookup_name, for all of a step's worlds and
// protocols. It runs in the launcher, does no I/O and reads no clock.
class NameService {
 public:
  using OnReply = std::function<void(proto::LauncherReply)>;
  using OnSlow = std::function<void(const proto::ProcessName& caller, const std::string& key)>;

  static constexpr std::size_t max_names = 100'000;
  static constexpr std::size_t max_bytes = std::size_t{64} << 20U;
  static constexpr std::chrono::seconds slow_lookup_time{10};

  // `on_slow` is called once, for the first lookup that has waited for slow_lookup_time.
  explicit NameService(OnSlow on_slow) : on_slow_(std::move(on_slow)) {}

  // Serves a publish, lookup or unpublish request. A lookup may be answered later.
  void serve(const proto::LauncherRequest& request, OnReply on_reply, TimePoint now);

  // When tick() is next due.
  std::optional<TimePoint> deadline() const;
  void tick(TimePoint now);

 private:
  using Names = std::multimap<std::string, proto::KeyValue>;
  struct Waiter {
    proto::LauncherRequest request;
    OnReply on_reply;
    TimePoint since;
    TimePoint until;
  };

  proto::LauncherReply publish(const proto::LauncherRequest& request);
  proto::LauncherReply unpublish(const proto::LauncherRequest& request);
  // Returns no reply if the lookup must wait.
  std::optional<proto::LauncherReply> look_up(const proto::LauncherRequest& request);
  Names::iterator find(const std::string& key, const proto::ProcessName& caller);
  Names::iterator erase(Names::iterator name);

  OnSlow on_slow_;
  Names names_;
  std::size_t bytes_ = 0;
  std::list<Waiter> waiters_;  // Oldest first.
};

proto::LauncherReply make_reply(proto::LauncherReply::Kind kind, std::string reason = {});

}  // namespace ramify::pmi
