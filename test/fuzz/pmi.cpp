#include <array>

#include "base/text.h"
#include "pmi/wire/connection.h"
#include "test/fuzz/targets.h"
#include "test/layouts.h"
#include "test/pmi/fake_collective.h"
#include "test/pmi/fake_launcher.h"

namespace ramify::fuzz {
namespace {

using pmi::wire::Version;

void check_reply(std::string_view reply) {
  const bool is_pmi1 = reply.starts_with("cmd=") && reply.find('\n') == reply.size() - 1;
  require(is_pmi1 || parse_number<std::size_t>(trim(reply.substr(0, 6))) == reply.size() - 6,
          "a reply is one whole message");
}

// Two ranks take turns, which NULs separate. Fences end as soon as both have entered.
CorpusAction serve_requests(std::string_view input, Version version) {
  const pmi::LocalWorld job{{"17", block_layout({2}), {2}, 2}, HostId{0}, {Rank{0}, Rank{1}}};
  pmi::FakeCollective tree;
  pmi::FakeLauncher launcher(job);
  pmi::wire::Server server(job, tree, launcher.rpc);
  const pmi::RankEvents events{.on_abort = [](auto&&...) {}, .on_refused = [](auto&&...) {}};
  std::array connections{pmi::wire::Connection({Rank{0}, server, events, check_reply, version}),
                         pmi::wire::Connection({Rank{1}, server, events, check_reply, version})};

  std::size_t turns = 0;
  for (const std::string_view turn : split(input, '\0')) {
    // Few mutations would keep a PMI-2 length right, so a turn that lacks one is given it.
    const bool lacks_length = version == Version::pmi2 && turn.starts_with("cmd=");
    const std::string length = lacks_length ? fmt::format("{:<6}", turn.size()) : "";
    if (!connections[turns++ % 2].receive(length + std::string(turn))) break;
    if (tree.waiting) tree.release();
  }
  return CorpusAction::keep;
}

}  // namespace

CorpusAction pmi1(std::string_view input) { return serve_requests(input, Version::pmi1); }
CorpusAction pmi2(std::string_view input) { return serve_requests(input, Version::pmi2); }

}  // namespace ramify::fuzz
