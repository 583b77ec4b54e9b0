#include "launcher/cmd/doctor/probes/pmi_client.h"

#include <cstdlib>

#include "base/fd.h"
#include "base/text.h"

namespace ramify::cmd::doctor::probes {
namespace {

template <class Number>
std::optional<Number> number_in(const char* variable) {
  const char* text = std::getenv(variable);
  return text ? parse_number<Number>(text) : std::nullopt;
}

std::optional<std::string_view> field_of(std::string_view reply, std::string_view name) {
  for (const std::string_view field : words(reply)) {
    if (field.substr(0, field.find('=')) == name) return field.substr(field.find('=') + 1);
  }
  return std::nullopt;
}

}  // namespace

Result<PmiClient> PmiClient::join() {
  const auto socket = number_in<int>("PMI_FD");
  const auto rank = number_in<std::uint32_t>("PMI_RANK");
  const auto size = number_in<std::uint32_t>("PMI_SIZE");
  if (!socket || !rank || !size) return fail("PMI_FD, PMI_RANK and PMI_SIZE are not all set");
  PmiClient client(*socket, *rank, *size);
  return client.tell("cmd=init pmi_version=1 pmi_subversion=1")
      .and_then([&] { return client.ask("cmd=get_my_kvsname", "kvsname"); })
      .map([&](std::string store) {
        client.store_ = std::move(store);
        return client;
      });
}

Status PmiClient::publish(std::string_view value) const {
  return tell(fmt::format("cmd=put kvsname={} key=rank{} value={}", store_, rank_, value))
      .and_then([&] { return tell("cmd=barrier_in"); });
}

Result<std::string> PmiClient::value_of(std::uint32_t rank) const {
  return ask(fmt::format("cmd=get kvsname={} key=rank{}", store_, rank), "value");
}

Status PmiClient::leave() const {
  return tell("cmd=barrier_in").and_then([&] { return tell("cmd=finalize"); });
}

Result<std::string> PmiClient::ask(const std::string& request, std::string_view field) const {
  if (const int error = write_all(socket_, request + '\n'))
    return fail("cannot send {}: {}", quote(request), errno_text(error));
  std::string reply;
  while (!reply.ends_with('\n')) {
    const ReadResult block = read_some(socket_);
    if (block.ended) return fail("there was no reply to {}", quote(request));
    reply += block.data;
  }
  const auto value = field_of(reply, field);
  if (value && field_of(reply, "rc").value_or("0") == "0") return std::string(*value);
  return fail("the reply to {} was {}", quote(request), quote(trim(reply)));
}

Status PmiClient::tell(const std::string& request) const {
  return ask(request, "cmd").map([](const std::string&) {});
}

}  // namespace ramify::cmd::doctor::probes
