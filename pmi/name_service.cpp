#include "pmi/name_service.h"

#include <algorithm>
#include <set>
#include <utility>

#include "base/size.h"
#include "base/text.h"

namespace ramify::pmi {
namespace {

std::size_t bytes_in(const proto::KeyValue& name) {
  return name.key().size() + name.value().size();
}

}  // namespace

proto::LauncherReply make_reply(proto::LauncherReply::Kind kind, std::string reason) {
  proto::LauncherReply reply;
  reply.set_kind(kind);
  reply.set_reason(std::move(reason));
  return reply;
}

void NameService::serve(const proto::LauncherRequest& request, OnReply on_reply, TimePoint now) {
  if (request.has_unpublish()) {
    on_reply(unpublish(request));
  } else if (request.has_publish()) {
    on_reply(publish(request));
    waiters_.remove_if([this](const Waiter& waiter) {
      const auto reply = look_up(waiter.request);
      if (reply) waiter.on_reply(*reply);
      return reply.has_value();
    });
  } else if (const auto reply = look_up(request)) {
    on_reply(*reply);
  } else {
    const Duration timeout(request.lookup().timeout_ms());
    waiters_.push_back({request, std::move(on_reply), now,
                        timeout > Duration::zero() ? now + timeout : TimePoint::max()});
  }
}

proto::LauncherReply NameService::publish(const proto::LauncherRequest& request) {
  const auto& names = request.publish().names();
  std::size_t bytes = bytes_;
  for (const proto::KeyValue& name : names) {
    bytes += bytes_in(name);
    // Names that expire on lookup may share a key, as when several clients connect to one port.
    const auto existing = find(name.key(), request.caller());
    if (existing != names_.end() &&
        !(name.expires_on_lookup() && existing->second.expires_on_lookup()))
      return make_reply(proto::LauncherReply::NAME_TAKEN, "the name is published already");
  }
  if (names_.size() + names.size() > max_names || bytes > max_bytes) {
    return make_reply(
        proto::LauncherReply::REFUSED,
        fmt::format("a step can publish at most {} names, of {} in all. Unpublish some", max_names,
                    format_size(max_bytes)));
  }
  for (const proto::KeyValue& name : names)
    *names_.emplace(name.key(), name)->second.mutable_publisher() = request.caller();
  bytes_ = bytes;
  return {};
}

proto::LauncherReply NameService::unpublish(const proto::LauncherRequest& request) {
  const proto::ProcessName& caller = request.caller();
  if (request.unpublish().keys().empty()) {
    for (auto name = names_.begin(); name != names_.end();) {
      const proto::ProcessName& publisher = name->second.publisher();
      const bool is_own =
          publisher.rank() == caller.rank() && publisher.name_space() == caller.name_space();
      name = is_own ? erase(name) : std::next(name);
    }
  }
  proto::LauncherReply reply;
  for (const std::string& key : request.unpublish().keys()) {
    if (const auto name = find(key, caller); name != names_.end()) {
      erase(name);
    } else {
      reply = make_reply(proto::LauncherReply::NOT_FOUND, "the name is not published");
    }
  }
  return reply;
}

std::optional<proto::LauncherReply> NameService::look_up(const proto::LauncherRequest& request) {
  const proto::LauncherRequest::Lookup& lookup = request.lookup();
  const std::set keys(lookup.keys().begin(), lookup.keys().end());
  std::vector<Names::iterator> found;
  for (const std::string& key : keys) {
    if (const auto name = find(key, request.caller()); name != names_.end()) found.push_back(name);
  }
  if (found.size() < std::min<std::size_t>(lookup.min_found(), keys.size())) return std::nullopt;
  if (found.empty())
    return make_reply(proto::LauncherReply::NOT_FOUND, "the name is not published");

  proto::LauncherReply reply;
  for (const Names::iterator name : found) {
    *reply.add_names() = name->second;
    if (name->second.expires_on_lookup()) erase(name);
  }
  return reply;
}

NameService::Names::iterator NameService::find(const std::string& key,
                                               const proto::ProcessName& caller) {
  const auto [first, end] = names_.equal_range(key);
  const auto visible = std::find_if(first, end, [&](const auto& entry) {
    const proto::KeyValue& name = entry.second;
    return !name.is_world_scoped() || name.publisher().name_space() == caller.name_space();
  });
  return visible == end ? names_.end() : visible;
}

NameService::Names::iterator NameService::erase(Names::iterator name) {
  bytes_ -= bytes_in(name->second);
  return names_.erase(name);
}

std::optional<TimePoint> NameService::deadline() const {
  if (waiters_.empty()) return std::nullopt;
  const TimePoint timeout = std::ranges::min_element(waiters_, {}, &Waiter::until)->until;
  return on_slow_ ? std::min(timeout, waiters_.front().since + slow_lookup_time) : timeout;
}

void NameService::tick(TimePoint now) {
  waiters_.remove_if([now](const Waiter& waiter) {
    if (waiter.until <= now) waiter.on_reply(make_reply(proto::LauncherReply::TIMED_OUT));
    return waiter.until <= now;
  });
  if (!on_slow_ || waiters_.empty() || now < waiters_.front().since + slow_lookup_time) return;
  const proto::LauncherRequest& request = waiters_.front().request;
  const auto absent = std::ranges::find_if(request.lookup().keys(), [&](const std::string& key) {
    return find(key, request.caller()) == names_.end();
  });
  std::exchange(on_slow_, nullptr)(request.caller(), *absent);
}

}  // namespace ramify::pmi
