#pragma once

#include <pmix_common.h>

#include <functional>
#include <memory>
#include <optional>
#include <span>
#include <string>

#include "base/bytes.h"
#include "base/event_loop.h"

namespace ramify::pmi::pmix::server {

// The directives (the pmix_info_t array) of an upcall for a collective or a direct modex.
struct Directives {
  std::optional<Duration> timeout;
  std::string required_key;
  std::string group_data;
  bool member_left = false;
  bool refreshes_cache = false;
  bool is_local = false;

  explicit Directives(std::span<const pmix_info_t> directives) {
    for (const auto& [key, flags, value] : directives) {
      const std::string_view name = key;
      if (name == PMIX_TIMEOUT && value.data.integer > 0)
        timeout = std::chrono::seconds(value.data.integer);
      if (name == PMIX_REQUIRED_KEY && value.type == PMIX_STRING) required_key = value.data.string;
      if (name == PMIX_GROUP_ENDPT_DATA && value.type == PMIX_BYTE_OBJECT)
        group_data.assign(value.data.bo.bytes, value.data.bo.size);
      if (name == PMIX_LOCAL_COLLECTIVE_STATUS) member_left = value.data.status != PMIX_SUCCESS;
      if (name == PMIX_GROUP_LOCAL_ONLY) is_local = value.type != PMIX_BOOL || value.data.flag;
      if (name == PMIX_GET_REFRESH_CACHE)
        refreshes_cache = value.type != PMIX_BOOL || value.data.flag;
    }
  }
};

using OnData = std::function<void(pmix_status_t, const Bytes&)>;

// Wraps `answer`, so that it gets either the result or PMIX_ERR_TIMEOUT, whichever comes first.
inline OnData within_timeout(EventLoop& loop, const Directives& directives, OnData answer) {
  if (!directives.timeout) return answer;
  const auto timer = std::make_shared<Timer>(loop);
  timer->after(*directives.timeout, [answer] { answer(PMIX_ERR_TIMEOUT, {}); });
  return [answer, timer](pmix_status_t status, const Bytes& data) {
    if (timer->pending()) answer(status, data);
    timer->cancel();
  };
}

// Answers a fence or a direct modex. After such an upcall, its timeout is the host's to enforce.
inline void reply_with_data(pmix_modex_cbfunc_t done, void* context, pmix_status_t status,
                            const Bytes& data) {
  const auto release = [](void* held) { delete static_cast<Bytes*>(held); };
  done(status, data.empty() ? nullptr : data.view().data(), data.size(), context, release,
       new Bytes(data));
}

}  // namespace ramify::pmi::pmix::server
