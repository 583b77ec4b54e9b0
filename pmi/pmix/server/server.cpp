#include "pmi/pmix/server/server.h"

#include <array>
#include <cstdlib>
#include <list>
#include <map>
#include <mutex>
#include <optional>
#include <set>
#include <span>

#include "base/text.h"
#include "pmi/pmix/data_store.h"
#include "pmi/pmix/info.h"
#include "pmi/pmix/server/clients.h"
#include "pmi/pmix/server/collectives.h"
#include "pmi/pmix/server/direct_modex.h"
#include "pmi/pmix/server/events.h"
#include "pmi/pmix/server/upcalls.h"
#include "pmi/pmix/workarounds/listener_proxy.h"
#include "pmi/pmix/workarounds/relay.h"
#include "pmi/pmix/workarounds/thread_shift.h"

namespace ramify::pmi::pmix::server {
namespace {

const std::string server_name = "ramify-agent";

// The server and its clients must agree on these components of libpmix.
constexpr const char* security = "native";  // Clients built without munge warn about it.
constexpr const char* buffer_type = "PMIX_BFROP_BUFFER_NON_DESC";

// The library is loaded early only if the choice depends on its release.
DataStore choose_data_store(const Settings& settings) {
  if (!DataStore::may_be_shared(settings.data_stores) || !load_libpmix(settings.library)) return {};
  return {settings.data_stores, libpmix().release};
}

class ServerImpl final : public Server {
 public:
  ServerImpl(const LocalWorld& world, Settings settings, Context context, Fd listener)
      : world_(world),
        settings_(std::move(settings)),
        context_(std::move(context)),
        data_store_(choose_data_store(settings_)),
        proxy_(context_.loop, std::move(listener),
               {std::bind_front(&ServerImpl::start_library, this),
                std::bind_front(&ServerImpl::on_client, this), context_.on_error}),
        clients_(context_.loop, world, proxy_.port()),
        worlds_(world, context_.rpc),
        modex_(world, settings_.policy, context_.collective),
        collectives_(context_.loop, world, worlds_, modex_,
                     std::bind_front(&ServerImpl::request_data, this), context_.on_error),
        direct_modex_(context_.loop, std::bind_front(&ServerImpl::serve_peer, this),
                      std::bind_front(&ServerImpl::send_direct_modex, this)),
        events_(context_.loop, world, worlds_, std::bind_front(&ServerImpl::send_event, this)),
        nodes_(world) {
    prepare_data_store();
    if (settings_.survives) collectives_.go_on_without_lost_members();
  }

  std::vector<std::string> environment_for(Rank rank) const override;
  void on_message(HostId from, std::string_view bytes) override;
  void on_rank_start(Rank rank, pid_t pid) override { running_[rank] = pid; }
  void on_rank_exit(Rank rank) override {
    running_.erase(rank);
    direct_modex_.on_rank_exit(rank);
  }
  void on_deaths(const std::string& name_space, const RankSet& ranks) override;
  void on_hosts_lost(const HostSet& hosts) override {
    for (const Range range : hosts.ranges()) direct_modex_.fail_requests_to(range);
  }
  void forget_world(Range hosts) override {
    direct_modex_.fail_requests_to(hosts);
    worlds_.forget(hosts);
  }
  std::vector<PendingCollective> pending_collectives() override {
    return collectives_.pending_collectives();
  }

 private:
  void prepare_data_store();
  Status start_library(const std::optional<workarounds::Handshake>& first_client);
  void install(pmix_server_module_t& callbacks);
  Status check_release(HostId host, Release release) const;
  Status check_relays() const;
  Fd on_client(Fd client, const workarounds::Handshake& handshake, std::string_view first_message);

  // libpmix calls these on its own thread, so they only copy the request and post it to the loop.
  static pmix_status_t on_connected(const pmix_proc_t*, void*, pmix_op_cbfunc_t, void*);
  static pmix_status_t on_finalized(const pmix_proc_t*, void*, pmix_op_cbfunc_t, void*);
  static pmix_status_t on_abort(const pmix_proc_t* process, void*, int code, const char* message,
                                pmix_proc_t*, std::size_t, pmix_op_cbfunc_t done, void* context);
  static pmix_status_t on_direct_modex(const pmix_proc_t* owner, const pmix_info_t*, std::size_t,
                                       pmix_modex_cbfunc_t done, void* context);
  static void on_lost(std::size_t, pmix_status_t, const pmix_proc_t* source, pmix_info_t* info,
                      std::size_t info_count, pmix_info_t*, std::size_t,
                      pmix_event_notification_cbfunc_fn_t done, void* context);
  static void post(Callback task) { instance->context_.loop.post(std::move(task)); }

  void send_direct_modex(HostId to, proto::DirectModexMessage body) const;
  void send_event(HostId to, const proto::PmixEvent& event) const;
  void fetch(const pmix_proc_t& owner, const Directives& directives, OnData reply);
  std::optional<Bytes> find_stored(Rank owner, std::string_view key);
  void request_data(Rank owner, OnData reply);
  void serve_peer(Rank owner, OnData reply);

  static inline ServerImpl* instance = nullptr;

  const LocalWorld& world_;
  const Settings settings_;
  const Context context_;
  const DataStore data_store_;
  std::vector<std::string> data_store_variables_;

  workarounds::ListenerProxy proxy_;
  Clients clients_;
  WorldCache worlds_;
  Modex modex_;
  Collectives collectives_;
  DirectModex direct_modex_;
  Events events_;
  workarounds::NodeResolver nodes_;
  std::list<std::optional<workarounds::Relay>> relays_;
  std::map<Rank, pid_t> running_;
  std::mutex fetches_mutex_;
  std::set<void*> open_fetches_;  // libpmix's context for each. Both threads use this.
};

// Variables that an enclosing job left behind would make libpmix act as that job's client.
void prepare_environment(const DataStore& data_store, bool survives) {
  unset_variables([](std::string_view name) {
    return name.starts_with("PMIX_") && !name.starts_with("PMIX_MCA_") && name != "PMIX_PREFIX";
  });

  setenv(data_store_variable, data_store.components().c_str(), 1);
  setenv("PMIX_MCA_psec", security, 1);
  setenv("PMIX_BFROP_BUFFER_TYPE", buffer_type, 1);
  setenv("PMIX_MCA_pmix_server_fence_localonly_opt", "0", 1);  // Pass us local fences too.
  setenv("PMIX_MCA_ptl_base_max_msg_size", "2047", 0);  // In MiB. libpmix 6 would stop at 32.
  // libpmix would report a lost client a second late.
  if (survives) setenv("PMIX_MCA_pmix_event_caching_window", "0", 1);
}

void ServerImpl::prepare_data_store() {
  data_store_variables_ = {"PMIX_GDS_MODULE=" + data_store_.components()};
  if (!DataStore::may_be_shared(settings_.data_stores)) return;
  context_.log(fmt::format("{} is {}, of which this host's libpmix uses {}", data_store_variable,
                           quote(settings_.data_stores), data_store_.name()));
  data_store_variables_.push_back(
      fmt::format("{}={}", data_store_variable, data_store_.components()));
  if (data_store_.is_dstore() && proxy_.ensure_library())
    std::ranges::move(dstore_variables(world_), std::back_inserter(data_store_variables_));
}

// libpmix answers any other request with PMIX_ERR_NOT_SUPPORTED.
void ServerImpl::install(pmix_server_module_t& callbacks) {
  instance = this;
  callbacks.client_connected = on_connected;
  callbacks.client_finalized = on_finalized;
  callbacks.abort = on_abort;
  callbacks.direct_modex = on_direct_modex;
  collectives_.install(callbacks);
  events_.install(callbacks);
  upcall_context.emplace(UpcallContext{context_.loop, world_, settings_, context_.rpc,
                                       context_.events, worlds_, collectives_.groups(), running_});
  install_log(callbacks);
  install_dynamic(callbacks);
  install_queries(callbacks);
}

Status ServerImpl::start_library(const std::optional<workarounds::Handshake>& first_client) {
  if (const Status loaded = load_libpmix(settings_.library); !loaded) return fail(loaded.error());
  const Status relays = check_relays();
  context_.log(fmt::format("PMIx is served by libpmix {}, {}", libpmix().release.to_string(),
                           libpmix().path));
  if (!relays) context_.log(relays.error().message);
  modex_.compare_releases(libpmix().release, std::bind_front(&ServerImpl::check_release, this));
  prepare_environment(data_store_, settings_.survives);

  const Result<hwloc_topology*> topology = settings_.topology();
  if (!topology) return fail(topology.error());

  InfoArray info;
  info.add(PMIX_SERVER_NSPACE, server_name);
  info.add(PMIX_SERVER_RANK, Rank{number(world_.host)});
  info.add(PMIX_HOSTNAME, world_.host_names[number(world_.host)]);
  info.add(PMIX_NODEID, number(world_.in_step(world_.host)));
  info.add(PMIX_SERVER_TMPDIR, settings_.directory);
  info.add(PMIX_SYSTEM_TMPDIR, settings_.directory);
  info.add(PMIX_SERVER_SHARE_TOPOLOGY, true);
  info.add(PMIX_IOF_LOCAL_OUTPUT, false);  // libpmix 6.1 crashes when it prints a warning.
  info.add(PMIX_TOPOLOGY, PMIX_POINTER, *topology);

  // A newer libpmix reads more callbacks than our headers declare, so null ones must follow ours.
  struct {
    pmix_server_module_t known;
    std::array<void*, 64> newer;
  } callbacks{};
  install(callbacks.known);
  const pmix_status_t status = libpmix().server_init(&callbacks.known, info.data(), info.size());
  if (status != PMIX_SUCCESS) {
    return fail("libpmix cannot start: {}. It needs a loopback interface that is up",
                libpmix().error_string(status));
  }
  static pmix_status_t loss = PMIX_ERR_LOST_CONNECTION;
  libpmix().register_event_handler(&loss, 1, nullptr, 0, on_lost, [](auto...) {}, nullptr);
  // We assume that all clients use the same libpmix as the first.
  return register_local_world(
             world_, settings_,
             {.topology = *topology,
              .with_all_nodes = !relays || (first_client && !first_client->integers),
              .with_all_ranks = data_store_.is_dstore(),
              .with_device_distances = first_client && first_client->release.major >= 4})
      .map([this] { events_.start(); });
}

void ServerImpl::on_deaths(const std::string& name_space, const RankSet& ranks) {
  events_.announce_deaths(name_space, ranks);
  if (name_space != world_.name_space) return;
  for (const Rank rank : (ranks & world_.layout.ranks_on(world_.host)).members()) {
    clients_.on_death(rank);
    direct_modex_.on_rank_exit(rank);
  }
}

Status ServerImpl::check_release(HostId host, Release release) const {
  if (libpmix().release.exchanges_data_with(release)) return {};
  return fail(
      "it has libpmix {} and {} has libpmix {}, which cannot read each other's data. Install the "
      "same release on both, or give the path of one that all hosts can read in RAMIFY_LIBPMIX",
      libpmix().release.to_string(), worlds_.host_name(host), release.to_string());
}

Status ServerImpl::check_relays() const {
  if (settings_.spare_descriptors < workarounds::Relay::descriptors * world_.local_ranks.size())
    return fail(workarounds::relay_is_off("'ulimit -Hn' leaves too few descriptors"));
  return workarounds::check_relay_knows(libpmix().release);
}

// Puts a relay between the client and libpmix, if possible. A process that does not know the
// namespace is not a rank, and gets none: libpmix will reject it.
Fd ServerImpl::on_client(Fd client, const workarounds::Handshake& handshake,
                         std::string_view first_message) {
  clients_.on_handshake(handshake, first_message);
  if (handshake.name_space != world_.name_space || !check_relays()) return client;
  if (!handshake.integers) {
    context_.log(workarounds::relay_is_off(
                     fmt::format("rank {} speaks an unknown format of libpmix {}",
                                 number(handshake.rank), handshake.release.to_string()))
                     .message);
    return client;
  }
  SocketPair pair = make_socket_pair();
  write_all(pair.ours.get(), read_some(client.get(), first_message.size()).data);
  const auto relay = relays_.emplace(relays_.end());
  relay->emplace(context_.loop, std::move(client), std::move(pair.ours), handshake,
                 workarounds::Translator::Shared{libpmix().release, collectives_.tracker(), nodes_,
                                                 std::bind_front(&ServerImpl::find_stored, this),
                                                 settings_.survives},
                 [this, relay] { relays_.erase(relay); });
  return std::move(pair.theirs);
}

// The variables that PMIx_server_setup_fork would give, if the library were running already. Each
// generation of clients has its own name for the server's address.
std::vector<std::string> ServerImpl::environment_for(Rank rank) const {
  // Clients only check whether their server is older than 4.0, which is not worth loading it for.
  const Release release =
      settings_.library.empty()
          ? Release{PMIX_VERSION_MAJOR, PMIX_VERSION_MINOR, PMIX_VERSION_RELEASE}
          : libpmix().release;
  std::vector<std::string> environment{"PMIX_NAMESPACE=" + world_.name_space,
                                       fmt::format("PMIX_RANK={}", number(rank)),
                                       "PMIX_HOSTNAME=" + world_.host_names[number(world_.host)],
                                       "PMIX_SERVER_TMPDIR=" + settings_.directory,
                                       "PMIX_SYSTEM_TMPDIR=" + settings_.directory,
                                       fmt::format("PMIX_SECURITY_MODE={}", security),
                                       fmt::format("PMIX_BFROP_BUFFER_TYPE={}", buffer_type),
                                       fmt::format("PMIX_VERSION={}", release.to_string())};
  std::ranges::copy(data_store_variables_, std::back_inserter(environment));
  for (const int generation : {2, 21, 3, 4, 41}) {
    environment.push_back(fmt::format("PMIX_SERVER_URI{}={}.{};tcp4://127.0.0.1:{}", generation,
                                      server_name, number(world_.host), proxy_.port()));
  }
  return environment;
}

pmix_status_t ServerImpl::on_connected(const pmix_proc_t* process, void*, pmix_op_cbfunc_t, void*) {
  post([rank = Rank{process->rank}] {
    if (const Status counted = instance->clients_.on_connected(rank); !counted)
      instance->context_.on_error(counted.error());
    if (instance->clients_.is_dead(rank)) return;
    instance->collectives_.on_client_connected(rank);
    instance->context_.events.on_init(rank);
  });
  return PMIX_OPERATION_SUCCEEDED;
}

pmix_status_t ServerImpl::on_finalized(const pmix_proc_t* process, void*, pmix_op_cbfunc_t, void*) {
  post([rank = Rank{process->rank}] {
    instance->collectives_.on_client_finalized(rank);
    instance->clients_.on_finalized(rank);
    instance->context_.events.on_finalize(rank);
  });
  return PMIX_OPERATION_SUCCEEDED;
}

// libpmix reports the clients that it lost at about the same time in one event.
void ServerImpl::on_lost(std::size_t, pmix_status_t, const pmix_proc_t* source, pmix_info_t* info,
                         std::size_t info_count, pmix_info_t*, std::size_t,
                         pmix_event_notification_cbfunc_fn_t done, void* context) {
  std::vector ranks{Rank{source->rank}};
  for (const auto& [key, flags, value] : std::span(info, info_count)) {
    if (std::string_view(key) == PMIX_PROCID && value.type == PMIX_PROC)
      ranks.push_back(Rank{value.data.proc->rank});
  }
  post([ranks] {
    for (const Rank rank : ranks) {
      if (instance->clients_.on_lost(rank)) instance->context_.events.on_disconnect(rank);
    }
  });
  if (done) done(PMIX_EVENT_ACTION_COMPLETE, nullptr, 0, nullptr, nullptr, context);
}

pmix_status_t ServerImpl::on_abort(const pmix_proc_t* process, void*, int code, const char* message,
                                   pmix_proc_t*, std::size_t, pmix_op_cbfunc_t done,
                                   void* context) {
  post([=, rank = Rank{process->rank}, text = std::string(message ? message : "")] {
    instance->context_.events.on_abort(rank, code, text);
    if (done) workarounds::on_library_thread([=] { done(PMIX_SUCCESS, context); });
  });
  return PMIX_SUCCESS;
}

pmix_status_t ServerImpl::on_direct_modex(const pmix_proc_t* owner, const pmix_info_t* info,
                                          std::size_t info_count, pmix_modex_cbfunc_t done,
                                          void* context) {
  // When a world is registered, libpmix repeats its open requests about it, but expects one answer.
  if (const std::scoped_lock lock(instance->fetches_mutex_);
      !instance->open_fetches_.insert(context).second)
    return PMIX_SUCCESS;
  post([=, process = *owner, directives = Directives({info, info_count})] {
    const OnData reply = within_timeout(instance->context_.loop, directives,
                                        [=](pmix_status_t status, const Bytes& data) {
                                          const std::scoped_lock lock(instance->fetches_mutex_);
                                          instance->open_fetches_.erase(context);
                                          reply_with_data(done, context, status, data);
                                        });
    instance->worlds_.resolve(ProcSet({&process, 1}),
                              [=] { instance->fetch(process, directives, reply); });
  });
  return PMIX_SUCCESS;
}

void ServerImpl::on_message(HostId from, std::string_view bytes) {
  proto::PmixMessage message;
  if (!deserialize(bytes, message)) return;
  if (message.has_direct_modex()) direct_modex_.on_message(from, message.direct_modex());
  if (message.has_event() && proxy_.ensure_library()) Events::deliver(message.event());
}

void ServerImpl::send_direct_modex(HostId to, proto::DirectModexMessage body) const {
  proto::PmixMessage message;
  *message.mutable_direct_modex() = std::move(body);
  context_.send_message(to, serialize(message));
}

void ServerImpl::send_event(HostId to, const proto::PmixEvent& event) const {
  proto::PmixMessage message;
  *message.mutable_event() = event;
  context_.send_message(to, serialize(message));
}

void ServerImpl::fetch(const pmix_proc_t& owner, const Directives& directives, OnData reply) {
  const World* world = worlds_.find(owner.nspace);
  const Rank rank{owner.rank};
  if (world && world != &world_ && owner.rank == PMIX_RANK_WILDCARD) {
    reply(PMIX_SUCCESS, {});  // That world has just been registered with libpmix.
  } else if (!world || owner.rank >= world->size() ||
             (world == &world_ && world_.layout.host_of(rank) == world_.host)) {
    reply(PMIX_ERR_NOT_FOUND, {});
  } else if (const auto stored =
                 world == &world_ ? modex_.fetch(rank, directives.required_key) : std::nullopt;
             stored && !directives.refreshes_cache) {
    reply(PMIX_SUCCESS, *stored);
  } else {
    direct_modex_.fetch(*world, rank, directives.required_key, directives.timeout,
                        std::move(reply));
  }
}

// A dstore must get the data from libpmix, and then spares the host's other ranks their requests.
std::optional<Bytes> ServerImpl::find_stored(Rank owner, std::string_view key) {
  if (data_store_.is_dstore() || number(owner) >= world_.size()) return std::nullopt;
  return modex_.find(owner, key);
}

void ServerImpl::serve_peer(Rank owner, OnData reply) {
  request_data(owner, [this, reply = std::move(reply)](int status, const Bytes& data) {
    modex_.on_data_served();
    reply(status, data);
  });
}

void ServerImpl::request_data(Rank owner, OnData reply) {
  if (!proxy_.ensure_library()) return;
  const auto answered = [](pmix_status_t status, char* data, std::size_t size, void* context) {
    const std::unique_ptr<OnData> held(static_cast<OnData*>(context));
    post([status, bytes = Bytes(std::string(data, data + size)), then = *held] {
      then(status, bytes);
    });
  };
  const pmix_proc_t process = pmix_process(world_.name_space, owner);
  libpmix().dmodex_request(&process, answered, new OnData(std::move(reply)));
}

}  // namespace

Result<std::unique_ptr<Server>> Server::start(const LocalWorld& world, Settings settings,
                                              Context context) {
  // A library that the user chose is refused at once if it will not do.
  const Status usable = settings.library.empty() ? Status() : load_libpmix(settings.library);
  return usable.and_then(workarounds::ListenerProxy::listen)
      .map([&](Fd listener) -> std::unique_ptr<Server> {
        return std::make_unique<ServerImpl>(world, std::move(settings), std::move(context),
                                            std::move(listener));
      });
}

}  // namespace ramify::pmi::pmix::server
