#include "launcher/cluster/controller.h"

#include <fcntl.h>
#include <sys/prctl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <csignal>

#include "base/text.h"
#include "launcher/cluster/desk.h"
#include "launcher/cluster/sower.h"
#include "launcher/process/detach.h"
#include "launcher/site/managers.h"
#include "launcher/step/request.h"
#include "launcher/step/variables.h"
#include "tree/channel.h"
#include "tree/listener.h"
#include "tree/tcp.h"

namespace ramify::cluster {
namespace {

constexpr int go_down_signal = SIGUSR1;
constexpr std::array controller_signals{SIGTERM, SIGINT, SIGHUP, go_down_signal};
constexpr std::size_t most_strangers = 1024;
constexpr std::chrono::seconds saving_interval{1};  // While the disk refuses.
constexpr std::chrono::seconds start_unremarked{3};

// Connects the sockets, the clock and the database to the cluster's decisions.
class Controller {
 public:
  Controller(const Charter& charter, Database& database, wire::Boot pattern, sched::NodeSet local,
             Fd listener);
  void run();

 private:
  Cluster::Actions cluster_actions();
  void accept(Fd socket);
  Status receive(Client client, std::string_view bytes);
  void hung_up(Client client, const Error& error);
  void send(Client client, const wire::Answer& answer);
  void go_down(const std::string& caller);

  void stir();
  void settle();
  void save();
  Time report_start();
  void finish_going_down();

  const Charter& charter_;
  Database& database_;
  EventLoop loop_;
  Signals signals_;
  tree::Listener listener_;
  std::map<Client, tree::Channel> channels_;
  std::set<Client> strangers_;  // Those that have not yet proved the secret.
  std::uint64_t connections_ = 0;

  Outbox outbox_;
  std::optional<Garrison>
      garrison_;  // These two hear of the cluster, and so come before and after it.
  std::optional<Desk> desk_;
  Cluster cluster_;
  Sower sower_;

  Timer next_settling_{loop_};
  bool is_stirred_ = false;
  // Queued jobs should get the best nodes, and not those that happen to come up first.
  Time muster_ends_ = wall_clock() + start_unremarked;
  std::string saving_error_;
  std::map<Client, Time> starters_;  // 'ramify up', and when each is due a word on the delay.
  std::vector<Client> stoppers_;
  bool is_going_down_ = false;
  std::optional<std::string> closer_;  // Until its wish has been carried out.
};

Controller::Controller(const Charter& charter, Database& database, wire::Boot pattern,
                       sched::NodeSet local, Fd listener)
    : charter_(charter),
      database_(database),
      signals_(loop_, controller_signals,
               [this](int signal) {
                 signal == go_down_signal ? go_down("the end of 'ramify up'") : loop_.stop();
               }),
      listener_(loop_, std::move(listener), [this](Fd socket) { accept(std::move(socket)); }),
      cluster_(charter.inventory, database.load(), database.next_job_id(), wall_clock(),
               cluster_actions()),
      sower_(loop_, signals_, [this](const wire::Sown& sown) {
        stir();
        garrison_->sown(std::nullopt, sown);
      }) {
  garrison_.emplace(cluster_, std::move(pattern), std::move(local),
                    Garrison::Actions{.send = std::bind_front(&Controller::send, this),
                                      .sow = [this](const wire::Boot& boot) { sower_.sow(boot); }});
  desk_.emplace(cluster_, database_, *garrison_, outbox_);
}

Cluster::Actions Controller::cluster_actions() {
  return {.order =
              [this](NodeId node, const wire::Order& order) {
                if (garrison_) garrison_->order(node, order);
              },
          .load_script = [this](const wire::Job& job) { return database_.script_of(job); },
          .archive = [this](std::uint32_t first,
                            std::uint32_t end) { return database_.jobs(first, end); },
          .changed =
              [this](const Job& job) {
                if (desk_) desk_->changed(job);
              },
          .signal_steps = [this](const Job& job, int signal) { desk_->signal_steps(job, signal); }};
}

void Controller::run() {
  stir();
  loop_.run();
}

void Controller::accept(Fd socket) {
  if (strangers_.size() == most_strangers)
    channels_.erase(strangers_.extract(strangers_.begin()).value());
  const Client client{++connections_};
  strangers_.insert(client);
  channels_.try_emplace(
      client, loop_, std::move(socket), tree::to_secret(garrison_->contact().secret()),
      tree::Credentials::Side::parent,
      tree::Channel::Events{.opened = [this, client] { strangers_.erase(client); },
                            .received = std::bind_front(&Controller::receive, this, client),
                            .closed = std::bind_front(&Controller::hung_up, this, client)});
}

Status Controller::receive(Client client, std::string_view bytes) {
  wire::Call call;
  if (!deserialize(bytes, call)) call.Clear();  // It is told so, or it would ask again.
  stir();
  const std::optional<NodeId> node = garrison_->node_of(client);
  switch (call.kind_case()) {
    case wire::Call::kHello: {
      tree::Channel& channel = channels_.at(client);
      channel.set_stopped(tree::Channel::Stopped::is_lost);
      garrison_->join(
          client, call.hello(),
          {tree::peer_address(channel.socket()), tree::local_address(channel.socket())});
      if (garrison_->daemons_are_tasks()) sower_.joined(call.hello().node());
      break;
    }
    case wire::Call::kTenancy:
      if (node) cluster_.hear(*node, call.tenancy());
      break;
    case wire::Call::kSown:
      if (node) garrison_->sown(node, call.sown());
      break;
    case wire::Call::kLeaving:
      if (node) cluster_.lose(*node, call.leaving());
      break;
    case wire::Call::kAdopted: desk_->adopted(call.adopted()); break;
    case wire::Call::kUp:
      garrison_->revive(charter_.inventory.in_service());
      starters_[client] = cluster_.now() + start_unremarked;
      break;
    case wire::Call::kDown:
      stoppers_.push_back(client);
      go_down(call.caller());
      break;
    default: desk_->take(client, call);
  }
  return {};
}

void Controller::hung_up(Client client, const Error& error) {
  channels_.erase(client);
  if (strangers_.erase(client) > 0) return;
  stir();
  starters_.erase(client);
  garrison_->hung_up(client, error.message);
  desk_->hung_up(client);
}

void Controller::send(Client client, const wire::Answer& answer) {
  if (const auto found = channels_.find(client); found != channels_.end())
    found->second.send(answer);
}

void Controller::go_down(const std::string& caller) {
  stir();
  if (!std::exchange(is_going_down_, true)) closer_ = caller;
}

// Comes before every event. Those that arrive together share one pass and one write.
void Controller::stir() {
  cluster_.advance_to(wall_clock());
  if (!std::exchange(is_stirred_, true)) next_settling_.soon([this] { settle(); });
}

void Controller::settle() {
  is_stirred_ = false;
  cluster_.advance_to(wall_clock());
  Time due = garrison_->review();
  // A job that ended under no controller must not be cancelled before its node has said so.
  if (closer_ && !cluster_.roster().awaits_any()) desk_->close(*std::exchange(closer_, {}));
  due = std::min(due, desk_->review());
  if (muster_ends_ != never && (muster_ends_ <= cluster_.now() || garrison_->awaited().empty()))
    muster_ends_ = never;
  const bool may_start = muster_ends_ == never && !is_going_down_ && !charter_.only_to_go_down &&
                         saving_error_.empty();
  due = std::min({due, muster_ends_, cluster_.review(may_start)});
  due = std::min(due, report_start());
  const bool was_paused = !saving_error_.empty();
  save();
  if (!saving_error_.empty()) due = std::min(due, cluster_.now() + saving_interval);
  if (was_paused && saving_error_.empty()) due = cluster_.now();
  if (is_going_down_ && !closer_ && cluster_.queue().running().empty()) finish_going_down();

  for (auto& [client, answer] : std::exchange(outbox_, {})) {
    const bool is_in_doubt = answer.has_done() && !saving_error_.empty();
    send(client,
         is_in_doubt ? answer::error("that is done, but not yet saved: " + saving_error_) : answer);
  }
  if (!is_stirred_)
    next_settling_.after(std::max(due - wall_clock(), Duration(1)), [this] { settle(); });
}

void Controller::save() {
  const Records records = cluster_.unsaved();
  if (records.empty()) return;
  const Status saved = database_.save(records);
  if (!saved && saving_error_.empty())
    complain({format_time(cluster_.now()) + ": " + saved.error().message});
  saving_error_ = saved ? "" : saved.error().message;
  desk_->set_pause(saved ? "" : "the controller " + saving_error_);
  saved ? cluster_.mark_saved() : cluster_.take_back_starts();
}

Time Controller::report_start() {
  if (starters_.empty()) return never;
  const sched::NodeSet awaited = garrison_->awaited();
  Time due = never;
  for (auto& [client, word_due] : starters_) {
    if (awaited.empty()) {
      wire::Answer answer;
      answer.set_json(Views(cluster_, "").nodes());
      outbox_.emplace_back(client, std::move(answer));
    } else if (word_due <= cluster_.now()) {
      word_due = never;
      outbox_.emplace_back(client,
                           answer::notice("still waiting for " + charter_.inventory.fold(awaited)));
    }
    due = std::min(due, word_due);
  }
  if (awaited.empty()) starters_.clear();
  return due;
}

void Controller::finish_going_down() {
  garrison_->dismiss_all();
  if (!garrison_->is_empty() || cluster_.roster().awaits_any()) return;
  sower_.cancel_tasks();
  charter_.folder.withdraw(charter_.setup);
  desk_->turn_waiters_away();
  for (const Client client : std::exchange(stoppers_, {}))
    outbox_.emplace_back(client, answer::done());
  // Sending takes a turn of the loop.
  loop_.post([this] { loop_.post([this] { loop_.stop(); }); });
}

std::vector<std::string> addresses_of(const sched::Inventory& inventory) {
  std::vector<std::string> addresses;
  for (const NodeId node : inventory.all()) addresses.push_back(inventory[node].address);
  return addresses;
}

sched::NodeSet local_nodes(const Charter& charter) {
  const sched::Inventory& inventory = charter.inventory;
  const auto is_here = find_this_machine(addresses_of(inventory), charter.caller.host_name);
  return inventory.all().where([&](NodeId node) {
    return charter.setup.is_virtual() ||
           (charter.setup.config().empty() && charter.setup.hosts().empty()) ||
           is_here[number(node)];
  });
}

// The daemons of an earlier controller dial its port, so that is taken again.
Result<Fd> listen_for_calls(wire::Contact& contact, bool is_all_local) {
  const auto listen = is_all_local ? tree::listen_on_loopback : tree::listen_on_all_addresses;
  if (contact.port() != 0) {
    if (Fd socket = listen(static_cast<std::uint16_t>(contact.port()))) return socket;
  }
  Fd socket = tree::listen_below_ephemeral_ports(listen);
  if (!socket) return fail("the controller cannot listen on a port: {}", errno_text());
  contact.set_secret(tree::to_bytes(tree::random_secret()));
  contact.set_port(tree::local_port(socket.get()));
  return socket;
}

Status serve(const Charter& charter, const Callback& ready) {
  prctl(PR_SET_NAME, "ramify-control");
  if (charter.ends_with_parent) prctl(PR_SET_PDEATHSIG, go_down_signal);
  umask(S_IRWXG | S_IRWXO);
  raise_descriptor_limit();
  std::signal(SIGXFSZ, SIG_IGN);
  const auto lock = charter.folder.lock();
  if (!lock) return fail(lock.error());
  auto database = Database::open(charter.folder.database());
  if (!database) return fail(database.error());

  wire::Boot pattern;
  pattern.mutable_tree()->set_executable(charter.caller.executable);
  pattern.mutable_tree()->set_start_timeout_ms(StepRequest().start_timeout.count());
  set_remote_shell(*pattern.mutable_tree(),
                   site::choose_remote_shell(addresses_of(charter.inventory), charter.caller).shell,
                   charter.caller.environment);

  sched::NodeSet local = local_nodes(charter);
  const bool is_all_local = local == charter.inventory.all();
  wire::Contact& contact = *pattern.mutable_contact() =
      charter.folder.find_contact().value_or(std::nullopt).value_or(wire::Contact());
  auto listener = listen_for_calls(contact, is_all_local);
  if (!listener) return fail(listener.error());
  contact.set_folder(charter.folder.path());
  *contact.mutable_setup() = charter.setup;
  contact.clear_addresses();
  if (!is_all_local) {
    for (std::string& address : tree::own_addresses()) contact.add_addresses(std::move(address));
  }
  if (Status published = charter.folder.publish(contact); !published) return published;

  const Fd log(open(charter.folder.log().c_str(), O_WRONLY | O_CREAT | O_APPEND | O_CLOEXEC, 0600));
  dup2(log.get(), STDERR_FILENO);
  Controller controller(charter, *database, std::move(pattern), std::move(local),
                        std::move(*listener));
  ready();
  controller.run();
  database->close();
  _exit(0);  // So that 'ramify down' sees its connection close only when we are gone.
}

}  // namespace

Status start_controller(const Charter& charter) {
  return charter.folder.create().and_then(
      [&] { return detach([&](const Callback& ready) { return serve(charter, ready); }); });
}

}  // namespace ramify::cluster
