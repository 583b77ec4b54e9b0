#include "pmi/pmix_server.h"

#include <unistd.h>

#include <array>
#include <cstdlib>
#include <list>
#include <map>
#include <mutex>
#include <optional>
#include <set>
#include <span>

#include "base/text.h"
#include "pmi/pmix_collectives.h"
#include "pmi/pmix_door.h"
#include "pmi/pmix_errands.h"
#include "pmi/pmix_fetcher.h"
#include "pmi/pmix_info.h"
#include "pmi/pmix_log.h"
#include "pmi/pmix_queries.h"
#include "pmi/pmix_relay.h"

namespace ramify::pmi {
namespace {

const std::string server_name = "ramify-agent";

// What the server and its clients must agree on.
constexpr const char* data_store = "hash";  // The others need an entry for every rank.
constexpr const char* security = "native";  // Clients built without munge complain of it.
constexpr const char* buffer_type = "PMIX_BFROP_BUFFER_NON_DESC";

class Server final : public PmixServer {
 public:
  Server(const Job& job, PmixSettings settings, Surroundings surroundings, Fd listener)
      : job_(job),
        settings_(std::move(settings)),
        surroundings_(std::move(surroundings)),
        door_(surroundings_.loop, std::move(listener),
              {std::bind_front(&Server::start_library, this), std::bind_front(&Server::admit, this),
               surroundings_.failed}),
        worlds_(job, surroundings_.errands),
        modex_(job, settings_.policy, surroundings_.collective),
        collectives_(surroundings_.loop, job, worlds_, modex_,
                     std::bind_front(&Server::ask_library, this), surroundings_.failed),
        fetcher_(surroundings_.loop, std::bind_front(&Server::answer_other_host, this),
                 surroundings_.send_letter),
        nodes_(job) {}

  std::vector<std::string> environment_for(Rank rank) const override;
  void receive_letter(HostId from, std::string_view letter) override {
    fetcher_.receive_letter(from, letter);
  }
  void rank_started(Rank rank, pid_t pid) override { running_[rank] = pid; }
  void rank_exited(Rank rank) override {
    running_.erase(rank);
    fetcher_.rank_exited(rank);
  }
  void forget_world(Range hosts) override {
    fetcher_.give_up_on(hosts);
    worlds_.forget(hosts);
  }
  std::vector<Gathering> gatherings() override { return collectives_.gatherings(); }

 private:
  Status start_library(const std::optional<PmixHandshake>& first_client);
  void serve(pmix_server_module_t& callbacks);
  Status check_release(HostId host, PmixRelease release) const;
  Status check_relays() const;
  Fd admit(Fd client, const PmixHandshake& handshake, std::string_view first_message);

  // libpmix calls these on its own thread, where they leave the rest to the loop.
  static pmix_status_t on_connected(const pmix_proc_t*, void*, pmix_op_cbfunc_t, void*);
  static pmix_status_t on_finalized(const pmix_proc_t*, void*, pmix_op_cbfunc_t, void*);
  static pmix_status_t on_abort(const pmix_proc_t* process, void*, int code, const char* message,
                                pmix_proc_t*, std::size_t, pmix_op_cbfunc_t done, void* context);
  static pmix_status_t on_fetch(const pmix_proc_t* owner, const pmix_info_t*, std::size_t,
                                pmix_modex_cbfunc_t done, void* context);
  static void on_lost(std::size_t, pmix_status_t, const pmix_proc_t* source, pmix_info_t* info,
                      std::size_t info_count, pmix_info_t*, std::size_t,
                      pmix_event_notification_cbfunc_fn_t done, void* context);
  static void post(Callback task) { instance->surroundings_.loop.post(std::move(task)); }

  void fetch(const pmix_proc_t& owner, const Directives& directives, PmixFetcher::Reply reply);
  void ask_library(Rank owner, PmixFetcher::Reply reply);
  void answer_other_host(Rank owner, PmixFetcher::Reply reply);

  static inline Server* instance = nullptr;

  const Job& job_;
  const PmixSettings settings_;
  const Surroundings surroundings_;

  PmixDoor door_;
  PmixWorlds worlds_;
  Modex modex_;
  PmixCollectives collectives_;
  PmixFetcher fetcher_;
  PmixNodes nodes_;
  std::list<std::optional<PmixRelay>> relays_;
  std::map<Rank, pid_t> running_;
  std::mutex fetches_mutex_;
  std::set<void*> open_fetches_;  // libpmix's contexts. Both threads use this.
  std::map<Rank, int> clients_;   // News of a loss may come after the rank's next program connects.
};

// Variables that an enclosing job left behind would make libpmix act as that job's client.
void prepare_environment() {
  std::vector<std::string> inherited;
  for (char** entry = environ; *entry; ++entry) {
    const std::string_view text = *entry;
    if (text.starts_with("PMIX_") && !text.starts_with("PMIX_MCA_") &&
        !text.starts_with("PMIX_PREFIX=")) {
      inherited.emplace_back(text.substr(0, text.find('=')));
    }
  }
  for (const std::string& name : inherited) unsetenv(name.c_str());

  setenv("PMIX_MCA_gds", data_store, 1);
  setenv("PMIX_MCA_psec", security, 1);
  setenv("PMIX_BFROP_BUFFER_TYPE", buffer_type, 1);
  setenv("PMIX_MCA_pmix_server_fence_localonly_opt", "0", 1);  // Show us every fence.
  setenv("PMIX_MCA_ptl_base_max_msg_size", "2047", 0);  // In MiB. libpmix 6 would stop at 32.
}

// Whatever is left out here, libpmix answers with PMIX_ERR_NOT_SUPPORTED.
void Server::serve(pmix_server_module_t& callbacks) {
  instance = this;
  callbacks.client_connected = on_connected;
  callbacks.client_finalized = on_finalized;
  callbacks.abort = on_abort;
  callbacks.direct_modex = on_fetch;
  collectives_.serve(callbacks);
  serve_logs(callbacks, surroundings_.loop, job_, surroundings_.events);
  serve_errands(callbacks,
                {surroundings_.loop, surroundings_.errands, worlds_, surroundings_.events});
  serve_queries(callbacks,
                {surroundings_.loop, job_, settings_, worlds_, collectives_.groups(), running_});
}

Status Server::start_library(const std::optional<PmixHandshake>& first_client) {
  if (const Status loaded = load_libpmix(settings_.library); !loaded) return fail(loaded.error());
  const Status relays = check_relays();
  surroundings_.note(fmt::format("PMIx is served by libpmix {}, {}", libpmix().release.to_string(),
                                 libpmix().path));
  if (!relays) surroundings_.note(relays.error().message);
  modex_.compare_releases(libpmix().release, std::bind_front(&Server::check_release, this));
  prepare_environment();

  const Result<hwloc_topology*> topology = settings_.topology();
  if (!topology) return fail(topology.error());

  InfoArray info;
  info.add(PMIX_SERVER_NSPACE, server_name);
  info.add(PMIX_SERVER_RANK, Rank{number(job_.host)});
  info.add(PMIX_HOSTNAME, job_.host_names[number(job_.host)]);
  info.add(PMIX_NODEID, number(job_.in_step(job_.host)));
  info.add(PMIX_SERVER_TMPDIR, settings_.directory);
  info.add(PMIX_SYSTEM_TMPDIR, settings_.directory);
  info.add(PMIX_SERVER_SHARE_TOPOLOGY, true);
  info.add(PMIX_IOF_LOCAL_OUTPUT, false);  // libpmix 6.1 crashes when it prints a complaint.
  info.add_pointer(PMIX_TOPOLOGY, *topology);

  // A newer libpmix copies more callbacks than our headers know of.
  struct {
    pmix_server_module_t known;
    std::array<void*, 64> newer;
  } callbacks{};
  serve(callbacks.known);
  const pmix_status_t status = libpmix().server_init(&callbacks.known, info.data(), info.size());
  if (status != PMIX_SUCCESS) {
    return fail("libpmix cannot start: {}. It needs a loopback interface that is up",
                libpmix().error_string(status));
  }
  static pmix_status_t loss = PMIX_ERR_LOST_CONNECTION;
  libpmix().register_event_handler(&loss, 1, nullptr, 0, on_lost, [](auto...) {}, nullptr);
  // The first client stands for all. One of PMIx 3 cannot unpack a job that has device distances.
  return register_job(job_, settings_,
                      {.topology = *topology,
                       .with_all_nodes = !relays || (first_client && !first_client->integers),
                       .with_device_distances = first_client && first_client->release.major >= 4});
}

Status Server::check_release(HostId host, PmixRelease release) const {
  if (libpmix().release.exchanges_data_with(release)) return {};
  return fail(
      "it has libpmix {} and {} has libpmix {}, which cannot read each other's data. Install the "
      "same release on both, or give the path of one that all hosts can read in RAMIFY_LIBPMIX",
      libpmix().release.to_string(), worlds_.host_name(host), release.to_string());
}

Status Server::check_relays() const {
  if (settings_.spare_descriptors < PmixRelay::descriptors * job_.local_ranks.size())
    return fail(relay_is_off("'ulimit -Hn' leaves too few descriptors"));
  return check_relay_knows(libpmix().release);
}

// A process that does not know the namespace is no rank. libpmix will turn it away.
Fd Server::admit(Fd client, const PmixHandshake& handshake, std::string_view first_message) {
  if (handshake.name_space != job_.name_space || !check_relays()) return client;
  if (!handshake.integers) {
    surroundings_.note(
        relay_is_off(fmt::format("rank {} speaks an unknown format of libpmix {}",
                                 number(handshake.rank), handshake.release.to_string()))
            .message);
    return client;
  }
  SocketPair pair = make_socket_pair();
  write_all(pair.ours.get(), read_some(client.get(), first_message.size()).data);
  const auto relay = relays_.emplace(relays_.end());
  relay->emplace(surroundings_.loop, std::move(client), std::move(pair.ours), handshake,
                 PmixTranslator::Shared{libpmix().release, collectives_.arrivals(), nodes_},
                 [this, relay] { relays_.erase(relay); });
  return std::move(pair.theirs);
}

// What PMIx_server_setup_fork gives, which needs a library that runs. Each generation of clients
// has its own name for the address.
std::vector<std::string> Server::environment_for(Rank rank) const {
  // Clients only ask whether their server is older than 4.0, so that is no cause to load it.
  const PmixRelease release =
      settings_.library.empty()
          ? PmixRelease{PMIX_VERSION_MAJOR, PMIX_VERSION_MINOR, PMIX_VERSION_RELEASE}
          : libpmix().release;
  std::vector<std::string> environment{"PMIX_NAMESPACE=" + job_.name_space,
                                       fmt::format("PMIX_RANK={}", number(rank)),
                                       "PMIX_HOSTNAME=" + job_.host_names[number(job_.host)],
                                       "PMIX_SERVER_TMPDIR=" + settings_.directory,
                                       "PMIX_SYSTEM_TMPDIR=" + settings_.directory,
                                       fmt::format("PMIX_GDS_MODULE={}", data_store),
                                       fmt::format("PMIX_SECURITY_MODE={}", security),
                                       fmt::format("PMIX_BFROP_BUFFER_TYPE={}", buffer_type),
                                       fmt::format("PMIX_VERSION={}", release.to_string())};
  for (const int generation : {2, 21, 3, 4, 41}) {
    environment.push_back(fmt::format("PMIX_SERVER_URI{}={}.{};tcp4://127.0.0.1:{}", generation,
                                      server_name, number(job_.host), door_.port()));
  }
  return environment;
}

pmix_status_t Server::on_connected(const pmix_proc_t* process, void*, pmix_op_cbfunc_t, void*) {
  post([rank = Rank{process->rank}] {
    instance->collectives_.client_connected(rank);
    ++instance->clients_[rank];
    instance->surroundings_.events.initialized(rank);
  });
  return PMIX_OPERATION_SUCCEEDED;
}

pmix_status_t Server::on_finalized(const pmix_proc_t* process, void*, pmix_op_cbfunc_t, void*) {
  post([rank = Rank{process->rank}] {
    instance->collectives_.client_finalized(rank);
    --instance->clients_[rank];
    instance->surroundings_.events.finalized(rank);
  });
  return PMIX_OPERATION_SUCCEEDED;
}

// libpmix gathers the losses of a moment into one event.
void Server::on_lost(std::size_t, pmix_status_t, const pmix_proc_t* source, pmix_info_t* info,
                     std::size_t info_count, pmix_info_t*, std::size_t,
                     pmix_event_notification_cbfunc_fn_t done, void* context) {
  std::vector ranks{Rank{source->rank}};
  for (const auto& [key, flags, value] : std::span(info, info_count)) {
    if (std::string_view(key) == PMIX_PROCID && value.type == PMIX_PROC)
      ranks.push_back(Rank{value.data.proc->rank});
  }
  post([ranks] {
    for (const Rank rank : ranks) {
      int& clients = instance->clients_[rank];
      if (clients == 1) instance->surroundings_.events.vanished(rank);
      clients = std::max(clients - 1, 0);
    }
  });
  if (done) done(PMIX_EVENT_ACTION_COMPLETE, nullptr, 0, nullptr, nullptr, context);
}

pmix_status_t Server::on_abort(const pmix_proc_t* process, void*, int code, const char* message,
                               pmix_proc_t*, std::size_t, pmix_op_cbfunc_t done, void* context) {
  post([=, rank = Rank{process->rank}, text = std::string(message ? message : "")] {
    instance->surroundings_.events.aborted(rank, code, text);
    if (done) done(PMIX_SUCCESS, context);
  });
  return PMIX_SUCCESS;
}

pmix_status_t Server::on_fetch(const pmix_proc_t* owner, const pmix_info_t* info,
                               std::size_t info_count, pmix_modex_cbfunc_t done, void* context) {
  // When a world is registered, libpmix repeats its open requests about it, and takes one answer.
  if (const std::scoped_lock lock(instance->fetches_mutex_);
      !instance->open_fetches_.insert(context).second)
    return PMIX_SUCCESS;
  post([=, process = *owner, directives = Directives({info, info_count})] {
    const PmixAnswer reply = within_timeout(instance->surroundings_.loop, directives,
                                            [=](pmix_status_t status, const Bytes& data) {
                                              const std::scoped_lock lock(instance->fetches_mutex_);
                                              instance->open_fetches_.erase(context);
                                              hand_over_data(status, data, done, context);
                                            });
    instance->worlds_.meet(PmixMembers({&process, 1}),
                           [=] { instance->fetch(process, directives, reply); });
  });
  return PMIX_SUCCESS;
}

void Server::fetch(const pmix_proc_t& owner, const Directives& directives,
                   PmixFetcher::Reply reply) {
  const World* world = worlds_.find(owner.nspace);
  const Rank rank{owner.rank};
  if (world && world != &job_ && owner.rank == PMIX_RANK_WILDCARD) {
    reply(PMIX_SUCCESS, {});  // libpmix has just been told of that world.
  } else if (!world || owner.rank >= world->size() ||
             (world == &job_ && job_.layout.host_of(rank) == job_.host)) {
    reply(PMIX_ERR_NOT_FOUND, {});
  } else if (const auto stored =
                 world == &job_ ? modex_.fetch(rank, directives.required_key) : std::nullopt;
             stored && !directives.refreshes) {
    reply(PMIX_SUCCESS, *stored);
  } else {
    fetcher_.fetch(*world, rank, directives.required_key, directives.timeout, std::move(reply));
  }
}

void Server::answer_other_host(Rank owner, PmixFetcher::Reply reply) {
  ask_library(owner, [this, reply = std::move(reply)](int status, Bytes data) {
    modex_.note_answer();
    reply(status, std::move(data));
  });
}

void Server::ask_library(Rank owner, PmixFetcher::Reply reply) {
  if (!door_.wake_library()) return;
  const auto answered = [](pmix_status_t status, char* data, std::size_t size, void* context) {
    const std::unique_ptr<PmixFetcher::Reply> held(static_cast<PmixFetcher::Reply*>(context));
    post([status, bytes = Bytes(std::string(data, data + size)), then = *held] {
      then(status, bytes);
    });
  };
  const pmix_proc_t process = pmix_process(job_.name_space, owner);
  libpmix().dmodex_request(&process, answered, new PmixFetcher::Reply(std::move(reply)));
}

}  // namespace

Result<std::unique_ptr<PmixServer>> PmixServer::start(const Job& job, PmixSettings settings,
                                                      Surroundings surroundings) {
  // A library that the user chose is refused at once if it will not do.
  const Status usable = settings.library.empty() ? Status() : load_libpmix(settings.library);
  return usable.and_then(PmixDoor::listen).map([&](Fd listener) -> std::unique_ptr<PmixServer> {
    return std::make_unique<Server>(job, std::move(settings), std::move(surroundings),
                                    std::move(listener));
  });
}

}  // namespace ramify::pmi
