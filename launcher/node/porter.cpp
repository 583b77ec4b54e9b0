#include "launcher/node/porter.h"

#include <arpa/inet.h>
#include <sys/prctl.h>
#include <unistd.h>

#include <set>

#include "base/bytes.h"
#include "base/text.h"
#include "launcher/agent/keeper.h"
#include "launcher/node/door.h"
#include "launcher/node/task_exchange.h"
#include "launcher/process/detach.h"
#include "launcher/process/signals.h"
#include "launcher/step/variables.h"
#include "launcher/step/verdict.h"
#include "tree/tcp.h"

namespace ramify::cluster {
namespace {

constexpr std::string_view card_opening = "ramify-porter";
constexpr std::array porter_signals{SIGTERM, SIGINT, SIGHUP, SIGQUIT};

std::string_view told(const char* name) {
  const char* value = std::getenv(name);
  return value ? value : "";
}

std::uint32_t number_told(const char* name) {
  return parse_number<std::uint32_t>(told(name)).value_or(0);
}

// The one by which this host reaches the launcher's. Connecting a datagram socket sends nothing.
std::string address_towards_launcher() {
  sockaddr_in launcher{.sin_family = AF_INET, .sin_port = htons(9)};
  const Fd probe(socket(AF_INET, SOCK_DGRAM | SOCK_CLOEXEC, 0));
  if (inet_pton(AF_INET, told("SLURM_LAUNCH_NODE_IPADDR").data(), &launcher.sin_addr) == 1 &&
      connect(probe.get(), reinterpret_cast<const sockaddr*>(&launcher), sizeof launcher) == 0) {
    return tree::local_address(probe.get());
  }
  const std::vector<std::string> own = tree::own_addresses();
  return own.empty() ? "127.0.0.1" : own.front();
}

std::uint32_t tasks_on_node() {
  return static_cast<std::uint32_t>(split(told("SLURM_GTIDS"), ',').size());
}

std::optional<std::string> read_exactly(int fd, std::size_t size) {
  std::string bytes;
  while (bytes.size() < size) {
    const ReadResult block = read_some(fd, std::min(size - bytes.size(), largest_read));
    if (block.ended) return std::nullopt;
    bytes += block.data;
  }
  return bytes;
}

// Slurm runs the site's TaskEpilog when a task ends, so each must last as long as its rank.
int wait_for_end_of_step() {
  prctl(PR_SET_NAME, "ramify-task");
  sigset_t all;
  sigfillset(&all);
  sigprocmask(SIG_BLOCK, &all, nullptr);
  while (!read_some(STDIN_FILENO).ended) {
  }
  return 0;
}

class Porter {
 public:
  Porter(Fd listener, PorterInput input, std::vector<EnvironmentChanges> tasks)
      : input_(std::move(input)),
        tasks_(std::move(tasks)),
        signals_(loop_, porter_signals, [](int) {}),  // Slurm signals the keepers too.
        door_(loop_, std::move(listener), input_.secret, std::bind_front(&Porter::admit, this)),
        launcher_(loop_, duplicate(STDIN_FILENO)) {}

  void run() {
    const PorterCard card{.node = std::string(told("SLURMD_NODENAME")),
                          .address = address_towards_launcher(),
                          .port = door_.port(),
                          .place = number_told("SLURM_NODEID"),
                          .nodes = number_told("SLURM_STEP_NUM_NODES"),
                          .tasks = tasks_on_node(),
                          .cpus = number_told("SLURM_CPUS_ON_NODE"),
                          .step = number_told("SLURM_STEP_ID"),
                          .gpus = number_told("SLURM_GPUS_ON_NODE")};
    write_all(STDOUT_FILENO, card.write());
    launcher_.when_readable([this] {
      is_dismissed_ = true;
      leave_if_idle();
    });
    loop_.run();
  }

 private:
  Status admit(const ramify::wire::Knock& knock, const Fd& connection) {
    if (!knocks_heard_.insert(tree::digest(knock.invitation())).second)
      return fail("that agent has been started");
    const auto invitation = tree::decode_invitation(knock.invitation());
    if (!invitation) return fail(invitation.error());
    const auto keeper =
        fork_apart(std::array{connection.get(), connection.get(), STDERR_FILENO}, [&] {
          prctl(PR_SET_PDEATHSIG, SIGTERM);
          return keep_agent(*invitation, std::bind_front(&Porter::amend, this));
        });
    return keeper.map([&](pid_t pid) {
      ++keepers_;
      signals_.on_exit(pid, [this](int, const rusage&) {
        --keepers_;
        leave_if_idle();
      });
    });
  }

  void amend(ramify::wire::Plan& plan, const Premises&) const {
    plan.mutable_heritage()->clear_cpus();  // Slurm has chosen them, whatever the launcher's were.
    apply_task_changes(plan, input_.exported_digests, tasks_);
  }

  void leave_if_idle() {
    if (is_dismissed_ && keepers_ == 0) loop_.stop();
  }

  PorterInput input_;
  std::vector<EnvironmentChanges> tasks_;
  EventLoop loop_;
  Signals signals_;
  Door door_;
  Watch launcher_;
  std::set<std::uint64_t> knocks_heard_;
  std::size_t keepers_ = 0;
  bool is_dismissed_ = false;
};

}  // namespace

// The secret, four bytes of length, and the digests with a null character after each.
std::string PorterInput::write() const {
  std::string digests;
  for (const std::string& entry : exported_digests) digests.append(entry).push_back('\0');
  std::string bytes = tree::to_bytes(secret);
  append_integer(bytes, static_cast<std::uint32_t>(digests.size()));
  return bytes + digests;
}

std::optional<PorterInput> PorterInput::read(int fd) {
  const auto head = read_exactly(fd, sizeof(tree::Secret) + sizeof(std::uint32_t));
  if (!head) return std::nullopt;
  std::string_view length = std::string_view(*head).substr(sizeof(tree::Secret));
  const auto digests = read_exactly(fd, take_integer<std::uint32_t>(length));
  if (!digests) return std::nullopt;
  const auto entries = words(*digests, std::string(1, '\0'));
  return PorterInput{tree::to_secret(head->substr(0, sizeof(tree::Secret))),
                     {entries.begin(), entries.end()}};
}

std::string PorterCard::write() const {
  return fmt::format("{} {} {} {} {} {} {} {} {} {}\n", card_opening, node, address, port, place,
                     nodes, tasks, cpus, step, gpus);
}

std::optional<PorterCard> PorterCard::read(std::string_view line) {
  const auto fields = words(line);
  if (fields.size() != 10 || fields.front() != card_opening) return std::nullopt;
  const auto at = [&](std::size_t i) { return parse_number<std::uint32_t>(fields[i]).value_or(0); };
  if (at(4) >= at(5) || at(5) > max_hosts) return std::nullopt;
  return PorterCard{std::string(fields[1]),
                    std::string(fields[2]),
                    at(3),
                    at(4),
                    at(5),
                    at(6),
                    at(7),
                    at(8),
                    at(9)};
}

int run_porter() {
  if (told("SLURM_LOCALID").empty()) return complain({"'ramify porter' is for Ramify's own use"});
  prctl(PR_SET_NAME, "ramify-porter");
  ignore_stray_signals();
  auto input = PorterInput::read(STDIN_FILENO);
  if (!input) return 0;
  const SlurmTask task{.node = told("SLURMD_NODENAME"),
                       .local_id = number_told("SLURM_LOCALID"),
                       .tasks_on_node = tasks_on_node()};
  auto tasks = gather_task_changes(input->secret, task,
                                   changes_in_task(input->exported_digests, own_environment()));
  if (!tasks) return complain(tasks.error());
  if (tasks->empty()) return wait_for_end_of_step();

  Fd listener = tree::listen_on_all_addresses();
  if (!listener) return complain({"cannot listen on a port: " + errno_text()});
  Porter(std::move(listener), std::move(*input), std::move(*tasks)).run();
  return 0;
}

}  // namespace ramify::cluster
