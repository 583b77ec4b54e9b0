#pragma once

#include <cstdint>
#include <string>
#include <string_view>

#include "base/environment.h"
#include "base/fd.h"
#include "base/text.h"

namespace ramify::cmd::doctor::probes {

// A minimal PMI-1 client, with which every rank publishes one value and reads those of others.
class PmiClient {
 public:
  static Result<PmiClient> init() {
    const auto socket = parse_number<int>(getenv_or("PMI_FD"));
    const auto rank = parse_number<std::uint32_t>(getenv_or("PMI_RANK"));
    const auto size = parse_number<std::uint32_t>(getenv_or("PMI_SIZE"));
    if (!socket || !rank || !size) return fail("PMI_FD, PMI_RANK and PMI_SIZE are not all set");
    PmiClient client;
    client.socket_ = *socket;
    client.rank_ = *rank;
    client.size_ = *size;
    return client.send("cmd=init pmi_version=1 pmi_subversion=1")
        .and_then([&] { return client.call("cmd=get_my_kvsname", "kvsname"); })
        .map([&](std::string name) {
          client.kvs_name_ = std::move(name);
          return client;
        });
  }

  std::uint32_t rank() const { return rank_; }
  std::uint32_t size() const { return size_; }

  // Puts the value, which must hold no space, and waits in a barrier.
  Status publish(std::string_view value) const {
    return send(fmt::format("cmd=put kvsname={} key=rank{} value={}", kvs_name_, rank_, value))
        .and_then([&] { return send("cmd=barrier_in"); });
  }

  Result<std::string> value_of(std::uint32_t rank) const {
    return call(fmt::format("cmd=get kvsname={} key=rank{}", kvs_name_, rank), "value");
  }

  // Waits in a barrier first.
  Status finalize() const {
    return send("cmd=barrier_in").and_then([&] { return send("cmd=finalize"); });
  }

 private:
  // Sends the request, and returns one field of the reply.
  Result<std::string> call(const std::string& request, std::string_view field) const {
    if (const int error = write_all(socket_, request + '\n'))
      return fail("cannot send {}: {}", quote(request), errno_text(error));
    std::string reply;
    while (!reply.ends_with('\n')) {
      const ReadResult block = read_some(socket_);
      if (block.ended) return fail("there was no reply to {}", quote(request));
      reply += block.data;
    }
    const auto value = find_variable(words(reply), field);
    if (value && find_variable(words(reply), "rc").value_or("0") == "0") return std::string(*value);
    return fail("the reply to {} was {}", quote(request), quote(trim(reply)));
  }

  Status send(const std::string& request) const {
    return call(request, "cmd").map([](const std::string&) {});
  }

  int socket_ = -1;
  std::uint32_t rank_ = 0;
  std::uint32_t size_ = 0;
  std::string kvs_name_;
};

}  // namespace ramify::cmd::doctor::probes
