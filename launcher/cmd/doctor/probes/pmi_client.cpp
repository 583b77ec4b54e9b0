#include "launcher/cmd/doctor/probes/pmi_client.h"

#include "base/environment.h"
#include "base/fd.h"
#include "base/text.h"

namespace ramify::cmd::doctor::probes {

Result<PmiClient> PmiClient::init() {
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

Status PmiClient::publish(std::string_view value) const {
  return send(fmt::format("cmd=put kvsname={} key=rank{} value={}", kvs_name_, rank_, value))
      .and_then([&] { return send("cmd=barrier_in"); });
}

Result<std::string> PmiClient::value_of(std::uint32_t rank) const {
  return call(fmt::format("cmd=get kvsname={} key=rank{}", kvs_name_, rank), "value");
}

Status PmiClient::finalize() const {
  return send("cmd=barrier_in").and_then([&] { return send("cmd=finalize"); });
}

Result<std::string> PmiClient::call(const std::string& request, std::string_view field) const {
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

Status PmiClient::send(const std::string& request) const {
  return call(request, "cmd").map([](const std::string&) {});
}

}  // namespace ramify::cmd::doctor::probes
