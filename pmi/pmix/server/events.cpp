#include "pmi/pmix/server/events.h"

#include <memory>
#include <span>
#include <string>
#include <string_view>

#include "pmi/pmix/info.h"

namespace ramify::pmi::pmix::server {
namespace {

// The value of PMIX_EVENT_CUSTOM_RANGE is one process or an array of them.
ProcSet processes_in(const pmix_value_t& value) {
  if (value.type == PMIX_PROC && value.data.proc) return ProcSet({value.data.proc, 1});
  const pmix_data_array_t* array = value.type == PMIX_DATA_ARRAY ? value.data.darray : nullptr;
  if (!array || array->type != PMIX_PROC) return {};
  return ProcSet({static_cast<const pmix_proc_t*>(array->array), array->size});
}

bool reaches_other_hosts(pmix_data_range_t range) {
  return range == PMIX_RANGE_NAMESPACE || range == PMIX_RANGE_SESSION ||
         range == PMIX_RANGE_GLOBAL || range == PMIX_RANGE_CUSTOM;
}

void notify(pmix_status_t code, const pmix_proc_t& source, pmix_data_range_t range,
            std::unique_ptr<InfoArray> info) {
  const auto release = [](pmix_status_t, void* held) { delete static_cast<InfoArray*>(held); };
  InfoArray* const held = info.release();
  if (libpmix().notify_event(code, &source, range, held->data(), held->size(), release, held) !=
      PMIX_SUCCESS)
    delete held;
}

}  // namespace

void Events::install(pmix_server_module_t& callbacks) {
  instance = this;
  callbacks.notify_event = on_notify;
}

pmix_status_t Events::on_notify(pmix_status_t code, const pmix_proc_t* source,
                                pmix_data_range_t range, pmix_info_t* info, std::size_t count,
                                pmix_op_cbfunc_t, void*) {
  // libpmix's own events concern only this host.
  if (!reaches_other_hosts(range) || source->nspace != instance->world_.name_space)
    return PMIX_OPERATION_SUCCEEDED;
  proto::PmixEvent event;
  event.set_code(code);
  event.mutable_source()->set_name_space(source->nspace);
  event.mutable_source()->set_rank(source->rank);
  event.set_range(range);
  ProcSet targets;
  for (const pmix_info_t& entry : std::span(info, count)) {
    if (std::string_view(entry.key) == PMIX_EVENT_CUSTOM_RANGE) targets = processes_in(entry.value);
    if (const pmix_status_t status = pack(*event.mutable_info(), entry, PMIX_INFO);
        status != PMIX_SUCCESS)
      return status;
  }
  instance->loop_.post([event, targets] { instance->forward(event, targets); });
  return PMIX_OPERATION_SUCCEEDED;
}

// The session is taken to be the worlds that this host's ranks have dealt with.
void Events::forward(const proto::PmixEvent& event, ProcSet targets) {
  if (event.range() == PMIX_RANGE_NAMESPACE) {
    targets.add(world_.name_space, PMIX_RANK_WILDCARD);
  } else if (event.range() != PMIX_RANGE_CUSTOM) {
    for (const std::string& name_space : worlds_.name_spaces())
      targets.add(name_space, PMIX_RANK_WILDCARD);
  }
  worlds_.resolve(targets, [this, event, targets] {
    // A target may be a group's name, which is no world's.
    const auto members = worlds_.members(targets);
    const HostSet hosts = members ? members->hosts : HostSet(world_.hosts_in_step());
    for (const HostId host : hosts.members()) {
      if (host != world_.in_step(world_.host)) send_(host, event);
    }
  });
}

void Events::deliver(const proto::PmixEvent& event) {
  auto info = std::make_unique<InfoArray>();
  info->add_packed(event.info());
  notify(event.code(), pmix_process(event.source()), static_cast<pmix_data_range_t>(event.range()),
         std::move(info));
}

// Open MPI heeds only three codes, and takes every process among the event's values to be dead.
void Events::announce_deaths(const std::string& name_space, const RankSet& ranks) {
  if (!has_started_) {
    unannounced_[name_space] |= ranks;
    return;
  }
  for (const Rank rank : ranks.members()) {
    const pmix_proc_t dead = pmix_process(name_space, rank);
    auto info = std::make_unique<InfoArray>();
    info->add(PMIX_EVENT_AFFECTED_PROC, dead);
    notify(PMIX_ERR_PROC_TERM_WO_SYNC, dead, PMIX_RANGE_LOCAL, std::move(info));
  }
}

void Events::start() {
  has_started_ = true;
  for (const auto& [name_space, ranks] : std::exchange(unannounced_, {}))
    announce_deaths(name_space, ranks);
}

}  // namespace ramify::pmi::pmix::server
