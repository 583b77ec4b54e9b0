#include "launcher/node/daemon.h"

#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/file.h"
#include "base/size.h"
#include "base/text.h"
#include "cgroup/cpu_claims.h"
#include "launcher/cluster/sower.h"
#include "launcher/cluster/uplink.h"
#include "launcher/node/door.h"
#include "launcher/node/tenancy.h"
#include "launcher/node/warden.h"
#include "launcher/process/detach.h"
#include "launcher/process/heritage.h"
#include "launcher/step/verdict.h"
#include "tree/tcp.h"

namespace ramify::cluster {
namespace {

// Keepers are born with these blocked, so none is lost before they wait for it.
constexpr std::array daemon_signals{SIGTERM, SIGINT, SIGHUP, end_signal, relay_signal};
constexpr std::chrono::hours time_alone{1};  // With no controller, and nothing left running.
constexpr std::uint32_t errands = 0;

// Runs a node's part of jobs. It needs no controller to go on, and tells the next one all it
// missed.
class Daemon {
 public:
  Daemon(const wire::Boot& boot, Fd listener, Callback ready);
  Status run();

 private:
  Tenancy::Context tenancy_context();
  void greet();
  void take(const wire::Answer& answer);
  void obey(const wire::Order& order);
  void adopt(wire::Adoption adoption);
  void cut_off(const Error& error);
  Status admit(const ramify::wire::Knock& knock, const Fd& connection);
  Tenancy& tenancy_of(std::uint32_t job, std::uint32_t run);
  void forget(std::uint32_t job, std::uint32_t runs);
  void changed(const wire::Tenancy& tenancy);
  std::vector<cgroup::Process> strays() const;
  void leave(const std::string& why);
  bool is_idle() const;

  const wire::Boot& boot_;
  Callback ready_;  // Until the first welcome.
  const std::string incarnation_ = tree::random_hex(8);
  Quarters quarters_;
  EventLoop loop_;
  Signals signals_;
  Door door_;
  Uplink uplink_;
  Sower sower_;
  Tenancy::Context context_;
  std::map<std::uint32_t, Tenancy> tenancies_;
  std::set<pid_t> unkillable_;
  std::optional<TimePoint> alone_since_;
  bool is_leaving_ = false;
  Status outcome_;
};

Daemon::Daemon(const wire::Boot& boot, Fd listener, Callback ready)
    : boot_(boot),
      ready_(std::move(ready)),
      quarters_(boot),
      signals_(loop_, daemon_signals,
               [this](int signal) { leave("its daemon got " + signal_name(signal)); }),
      door_(loop_, std::move(listener), tree::to_secret(boot.contact().secret()),
            std::bind_front(&Daemon::admit, this)),
      uplink_(loop_, boot.contact(), tree::Channel::Stopped::is_alive,
              {.opened = [this] { greet(); },
               .received = [this](const wire::Answer& answer) { take(answer); },
               .failed = [this](const Error& error) { cut_off(error); }}),
      sower_(loop_, signals_,
             [this](const wire::Sown& sown) {
               wire::Call call;
               *call.mutable_sown() = sown;
               uplink_.send(call);
             }),
      context_(tenancy_context()) {
  tenancy_of(errands, 0);
}

Tenancy::Context Daemon::tenancy_context() {
  return {.loop = loop_,
          .signals = signals_,
          .quarters = quarters_,
          .node = boot_.node(),
          .changed = [this](const wire::Tenancy& tenancy) { changed(tenancy); },
          .strays = [this] { return strays(); },
          .give_up_on = [this](pid_t pid) { unkillable_.insert(pid); }};
}

Status Daemon::run() {
  loop_.run();
  return outcome_;
}

void Daemon::greet() {
  if (is_leaving_) return;
  wire::Call call;
  wire::Hello& hello = *call.mutable_hello();
  hello.set_node(boot_.node());
  hello.set_incarnation(incarnation_);
  hello.set_machine(machine_id());
  hello.set_port(door_.port());
  for (const auto& [job, tenancy] : tenancies_) {
    if (job != errands) *hello.add_tenancies() = tenancy.record();
  }
  uplink_.send(call);
}

void Daemon::take(const wire::Answer& answer) {
  alone_since_.reset();
  if (ready_) std::exchange(ready_, nullptr)();
  if (answer.has_order() && !is_leaving_) obey(answer.order());
}

void Daemon::obey(const wire::Order& order) {
  switch (order.kind_case()) {
    case wire::Order::kStart:
      forget(order.start().job(), order.run());
      if (!tenancies_.contains(order.start().job()))
        tenancy_of(order.start().job(), order.run()).start(order.start());
      break;
    case wire::Order::kEnd:
      forget(order.end().job(), order.run());
      tenancy_of(order.end().job(), order.run()).end(order.end().ending());
      break;
    case wire::Order::kForget: forget(order.forget(), order.run() + 1); break;
    case wire::Order::kDeadline:
      if (const auto found = tenancies_.find(order.deadline().job()); found != tenancies_.end())
        found->second.set_time_left(Duration(order.deadline().time_left_ms()));
      break;
    case wire::Order::kSignal:
      if (const auto found = tenancies_.find(order.signal().job()); found != tenancies_.end())
        found->second.signal_script(order.signal().number());
      break;
    case wire::Order::kAdopt: adopt(order.adopt()); break;
    case wire::Order::kSow: sower_.sow(order.sow()); break;
    case wire::Order::kLeave: leave("the cluster went down"); break;
    case wire::Order::KIND_NOT_SET: break;
  }
}

void Daemon::adopt(wire::Adoption adoption) {
  const auto found = tenancies_.find(adoption.job());
  const Status adopted = found == tenancies_.end()
                             ? fail("the job has not started on {}", boot_.node())
                             : found->second.adopt(adoption.pid());
  if (!adopted) adoption.set_error(adopted.error().message);
  wire::Call call;
  *call.mutable_adopted() = std::move(adoption);
  uplink_.send(call);
}

void Daemon::cut_off(const Error& error) {
  if (ready_) {
    outcome_ = fail("no address of the controller's answers on port {}: {}", boot_.contact().port(),
                    error.message);
    loop_.stop();
  }
  if (!is_idle() || !alone_since_) alone_since_ = Clock::now();
  if (Clock::now() > *alone_since_ + time_alone) leave("it had no controller");
}

Status Daemon::admit(const ramify::wire::Knock& knock, const Fd& connection) {
  const auto found = tenancies_.find(knock.job());
  if (knock.node() != boot_.node()) return fail("this is {}", boot_.node());
  if (found == tenancies_.end()) return fail("job {} has ended", knock.job());
  return found->second.start_agent(knock, connection);
}

Tenancy& Daemon::tenancy_of(std::uint32_t job, std::uint32_t run) {
  return tenancies_.try_emplace(job, context_, job, run).first->second;
}

// If what is left here is of one of the job's first so many runs.
void Daemon::forget(std::uint32_t job, std::uint32_t runs) {
  const auto found = tenancies_.find(job);
  if (found == tenancies_.end()) return;
  if (const wire::Tenancy& left = found->second.record(); left.clean() && left.run() < runs)
    tenancies_.erase(found);
}

void Daemon::changed(const wire::Tenancy& tenancy) {
  if (tenancy.job() != errands && !is_leaving_) {
    wire::Call call;
    *call.mutable_tenancy() = tenancy;
    uplink_.send(call);
  }
  const auto is_clean = [](const auto& entry) { return entry.second.record().clean(); };
  if (is_leaving_ && std::ranges::all_of(tenancies_, is_clean)) loop_.stop();
}

std::vector<cgroup::Process> Daemon::strays() const {
  std::set<pid_t> spared = sower_.pids();
  spared.insert(unkillable_.begin(), unkillable_.end());
  for (const auto& [job, tenancy] : tenancies_) {
    for (const pid_t keeper : tenancy.keepers()) spared.insert(keeper);
  }
  return cgroup::ProcessTable().descendants_of(getpid(), spared);
}

bool Daemon::is_idle() const {
  return std::ranges::all_of(tenancies_,
                             [](const auto& entry) { return entry.second.keepers().empty(); });
}

void Daemon::leave(const std::string& why) {
  // Or it would be given new jobs in place of those that it is ending.
  wire::Call call;
  call.set_leaving(why);
  uplink_.send(call);
  is_leaving_ = true;
  const wire::Ending ending = make_ending(wire::Ending::NODE_FAIL, status::own_failure,
                                          fmt::format("lost node {}: {}", boot_.node(), why));
  for (auto& [job, tenancy] : tenancies_) tenancy.end(ending);
}

Status serve_node(const wire::Boot& boot, const Callback& ready) {
  prctl(PR_SET_NAME, "ramify-node");
  prctl(PR_SET_CHILD_SUBREAPER, 1);
  raise_descriptor_limit();
  ignore_stray_signals();
  const Fd claim = cgroup::claim_name(
      fmt::format("ramify/node/{:x}", tree::digest(boot.contact().secret() + boot.node())));
  if (!claim) return fail("its daemon is running, but is stopped or cannot reach the controller");
  Fd listener = boot.contact().addresses().empty() ? tree::listen_on_loopback()
                                                   : tree::listen_on_all_addresses();
  if (!listener) return fail("cannot listen on a port: {}", errno_text());
  return Daemon(boot, std::move(listener), ready).run();
}

}  // namespace

int run_node_daemon() {
  wire::Boot boot;
  const auto bytes = isatty(STDIN_FILENO) ? "" : read_to_end(STDIN_FILENO, mebibyte).value_or("");
  if (!deserialize(bytes, boot) || boot.node().empty()) {
    return complain({"'ramify node' is for Ramify's own use. Did you mean 'ramify nodes'?"});
  }
  const Status started = detach([&](const Callback& ready) { return serve_node(boot, ready); });
  if (!started) return complain(started.error());
  // A resource manager would end the daemon with this task.
  if (!boot.contact().setup().srun().empty() ||
      (!boot.address().empty() && starts_tasks(boot.tree())))
    wait(nullptr);
  return 0;
}

}  // namespace ramify::cluster
