// Runs the first host of a very large PMIx job for real, and mocks the launcher and the other
// hosts.
//
//   ramify_phantoms RAMIFY HOSTS RANKS_PER_HOST PROGRAM...
//
// The program must end in `pmix_kvs --same-names 1 45` or `pmix_gets PEERS`. A mock host's data is
// the real host's, with its own ranks' values in place.

#include <sys/wait.h>
#include <unistd.h>

#include "base/os/spawn.h"
#include "base/text.h"
#include "launcher/overlay/output_fragment.h"
#include "launcher/spec/failure.h"
#include "launcher/spec/plan.h"
#include "mpi-tests/kvs_common.h"
#include "pmi/store/chunk.h"
#include "tree/bundle.h"
#include "tree/messages.pb.h"
#include "tree/net/dialer.h"

namespace ramify {
namespace {

using tree::net::Stream;

std::string value_of(std::uint32_t rank) {
  constexpr int size = 45;  // What Open MPI 4 puts for one network.
  std::string value(size, '\0');
  make_value(value.data(), size, static_cast<int>(rank), 0, 0);
  return value;
}

class Phantoms {
 public:
  Phantoms(std::uint32_t hosts, std::uint32_t width, const proto::LaunchPlan& plan, Fd pipe)
      : hosts_(hosts),
        width_(width),
        dialer_(loop_, std::move(pipe), bootstrap_, tree::net::encode(bootstrap_),
                {.on_linked = [this](auto link, auto) { attach(std::move(link)); },
                 .on_failed =
                     [](const auto&) { throw std::runtime_error("the agent did not start"); }}) {
    proto::AgentCommand command;
    *command.mutable_plan() = plan;
    mux_.send(Stream::control, {serialize(command)});
    command.mutable_tree_complete();
    mux_.send(Stream::control, {serialize(command)});
  }

  void run() { loop_.run(); }

 private:
  void attach(std::unique_ptr<tree::net::Link> link) {
    link_ = std::move(link);
    link_->attach(mux_,
                  {.on_message = std::bind_front(&Phantoms::receive, this),
                   .on_frames_taken = [] {},
                   .on_lost = [](const Error& error) { throw std::runtime_error(error.message); }});
  }

  Status receive(const tree::net::Delivery& message) {
    const std::string_view bytes = message.message.bytes.view();
    proto::AgentReport report;
    proto::FenceNotice entry;
    if (message.stream == Stream::routed) return fail("the agent asked another host for data");
    if (message.stream == Stream::chunks) return fail("the agent sent more than a small chunk");
    if (message.stream == Stream::fence && deserialize(bytes, entry)) release(entry);
    if (message.stream == Stream::control && deserialize(bytes, report) && report.has_failure())
      return fail("{}",
                  spec::describe_failure(report.failure(), "the real host", "a rank").message);
    if (message.stream == Stream::output || message.stream == Stream::errors) {
      if (const auto fragment = overlay::OutputFragment::decode(bytes))
        write_all(STDOUT_FILENO, fragment->text);
    }
    if (report.has_ranks_ended()) loop_.stop();
    return {};
  }

  void release(const proto::FenceNotice& entry) {
    proto::FenceNotice notice;
    notice.set_tag(entry.tag());
    tree::for_each_chunk(entry.small_chunks(), [&](const tree::BundledChunk& real) {
      std::string buffer;
      const std::string plain =
          pmi::store::begin_chunk().append(pmi::store::unpack_chunk(real.bytes, buffer).value());
      // In a fence that collects nothing, only the first host sends its release of libpmix.
      if (plain.find(value_of(0)) == npos) return;
      std::string bundle;
      for (std::uint32_t host = 1; host < hosts_; ++host) {
        if (bundle.empty()) append_integer(bundle, entry.tag());
        const std::string chunk = chunk_of(host, plain);
        bundle += tree::BundledChunk{HostId{host}, real.index, chunk}.header() + chunk;
        if (bundle.size() < pmi::store::chunk_capacity && host + 1 < hosts_) continue;
        mux_.send(Stream::chunks, {Bytes(std::exchange(bundle, {}))});
        notice.set_floods(notice.floods() + 1);
      }
    });
    mux_.send(Stream::fence, {serialize(notice)});
  }

  std::string chunk_of(std::uint32_t host, std::string_view real) const {
    std::string chunk(real);
    for (std::size_t at = 0, rank = 0; rank < width_; ++rank) {
      at = chunk.find(value_of(static_cast<std::uint32_t>(rank)), at);
      const std::string value =
          value_of(static_cast<std::uint32_t>(std::size_t{host} * width_ + rank));
      chunk.replace(at, value.size(), value);
    }
    return chunk;
  }

  std::uint32_t hosts_;
  std::uint32_t width_;
  EventLoop loop_;
  tree::net::BootstrapRequest bootstrap_{
      tree::net::random_secret(), {0, 1}, tree::net::ListenScope::pipe_only};
  tree::net::Mux mux_;
  tree::net::Dialer dialer_;
  std::unique_ptr<tree::net::Link> link_;
};

void play(const std::vector<std::string>& words) {
  const std::uint32_t hosts = parse_number<std::uint32_t>(words.at(1)).value();
  const std::uint32_t width = parse_number<std::uint32_t>(words.at(2)).value();
  spec::JobSpec step{.tasks = {.programs = {{.command = {words.begin() + 3, words.end()}}}},
                     .policy = {.link_timeout = Duration()}};
  step.tasks.options.set_input(proto::RankOptions::NO_RANK);
  spec::Allocation allocation;
  for (std::uint32_t host = 0; host < hosts; ++host)
    allocation.nodes.push_back({fmt::format("n{}", host), width});
  const spec::InvocationContext context = spec::InvocationContext::capture().value();
  const spec::Placement placement = spec::place_ranks(step, allocation).value();
  const proto::LaunchPlan plan =
      spec::make_plan(step, allocation, spec::make_world(allocation, placement, context), context);

  SocketPair pipe = make_socket_pair();
  const std::vector<std::string> command{words.front(), "agent"};
  const pid_t keeper =
      os::spawn({.command = command,
                 .environment = environ,
                 .standard_streams = {pipe.theirs.get(), pipe.theirs.get(), STDERR_FILENO},
                 .attributes = {}})
          .value();
  pipe.theirs = Fd();
  Phantoms(hosts, width, plan, std::move(pipe.ours)).run();
  waitpid(keeper, nullptr, 0);
}

}  // namespace
}  // namespace ramify

int main(int count, char** words) try {
  ramify::play({words + 1, words + count});
} catch (const std::exception& error) {
  std::fprintf(stderr, "ramify_phantoms: %s\n", error.what());
  return 1;
}
