#include "pmi/pmix/server/collectives.h"

#include <algorithm>
#include <cstdlib>
#include <memory>

#include "pmi/pmix/info.h"
#include "pmi/pmix/workarounds/thread_shift.h"

namespace ramify::pmi::pmix::server {
namespace {

// In a blob libpmix numbers the ranks across the namespaces that have members on its own host. With
// several namespaces that numbering differs between hosts, so ranks would get each other's data.
bool blobs_are_safe_among(const ProcSet& members) { return members.by_namespace().size() == 1; }

// Wraps `answer` so that it runs on libpmix's thread and obeys the timeout. libpmix has its own
// timer for PMIx_Connect, and before 4.2.3 for a group. It must not be answered after that has
// expired.
OnData answer_in_time(EventLoop& loop, const Directives& directives, bool library_has_timer,
                      const OnData& answer) {
  const TimePoint deadline = library_has_timer && directives.timeout
                                 ? Clock::now() + *directives.timeout
                                 : TimePoint::max();
  const OnData shifted = [=](pmix_status_t status, const Bytes& data) {
    workarounds::on_library_thread([=] {
      if (Clock::now() < deadline) answer(status, data);
    });
  };
  return library_has_timer ? shifted : within_timeout(loop, directives, shifted);
}

// Before 6.0 libpmix packs the members' PMIX_GROUP_INFO. From 6.0 on, its host must do that.
bool host_packs_member_info() {
  return libpmix().release.group_format() == Release::GroupFormat::member_info;
}

std::string pack_member_info(std::span<const pmix_info_t> directives) {
  std::string packed;
  for (const pmix_info_t& entry : directives) {
    if (std::string_view(entry.key) == PMIX_GROUP_INFO) pack(packed, entry, PMIX_INFO);
  }
  return packed;
}

void add_member_info(InfoArray& results, const Bytes& all) {
  if (host_packs_member_info()) {
    results.add_packed(std::string(all.view()));
  } else if (!all.empty()) {
    results.add(PMIX_GROUP_ENDPT_DATA, all);
  }
}

}  // namespace

void Collectives::install(pmix_server_module_t& callbacks) {
  instance = this;
  callbacks.fence_nb = on_fence;
  callbacks.connect = on_connection</*library_has_timer=*/true>;
  callbacks.disconnect = on_connection</*library_has_timer=*/false>;
  callbacks.group = on_group;
}

pmix_status_t Collectives::on_fence(const pmix_proc_t* members, std::size_t count,
                                    const pmix_info_t* info, std::size_t info_count, char* data,
                                    std::size_t size, pmix_modex_cbfunc_t done, void* context) {
  const auto request = std::make_shared<Request>(
      Request{{ProcSet({members, count})}, Directives({info, info_count})});
  // Without a blob, the ranks get what they need by direct modex.
  if (blobs_are_safe_among(request->collective.members)) request->blob.assign(data, data + size);
  std::free(data);  // libpmix never frees it.
  instance->loop_.post([=] {
    const OnData answer = std::bind_front(reply_with_data, done, context);
    instance->start_collective(request,
                               within_timeout(instance->loop_, request->directives, answer));
  });
  return PMIX_SUCCESS;
}

// Connect and disconnect exchange no data. Clients get a peer's data by direct modex.
template <bool library_has_timer>
pmix_status_t Collectives::on_connection(const pmix_proc_t* members, std::size_t count,
                                         const pmix_info_t* info, std::size_t info_count,
                                         pmix_op_cbfunc_t done, void* context) {
  const auto request = std::make_shared<Request>(
      Request{{ProcSet({members, count})}, Directives({info, info_count})});
  instance->loop_.post([=] {
    const auto answer = [=](pmix_status_t status, const Bytes&) { done(status, context); };
    instance->start_collective(
        request, answer_in_time(instance->loop_, request->directives, library_has_timer, answer));
  });
  return PMIX_SUCCESS;
}

pmix_status_t Collectives::on_group(pmix_group_operation_t operation, char* name,
                                    const pmix_proc_t* members, std::size_t count,
                                    const pmix_info_t* info, std::size_t info_count,
                                    pmix_info_cbfunc_t done, void* context) {
  const auto request = std::make_shared<Request>(
      Request{{ProcSet({members, count}), name}, Directives({info, info_count})});
  if (count == 0) return PMIX_ERR_NOT_SUPPORTED;  // Joining others' group is not supported.
  const bool constructs = operation == PMIX_GROUP_CONSTRUCT;
  // Unless a local group is destructed at once, libpmix 4.2.3 to 5 ask twice and then crash.
  if (!constructs && request->directives.is_local && !host_packs_member_info()) {
    instance->loop_.post([group = std::string(name)] { instance->groups_.erase(group); });
    return PMIX_OPERATION_SUCCEEDED;
  }
  if (host_packs_member_info()) {
    request->blob = pack_member_info({info, info_count});
  } else if (blobs_are_safe_among(request->collective.members)) {
    request->blob = std::move(request->directives.group_data);
  }
  ProcArray new_members;
  if (constructs) new_members = std::make_shared<ProcArray::element_type>(members, members + count);
  instance->loop_.post([=] { instance->serve_group(request, new_members, done, context); });
  return PMIX_SUCCESS;
}

// Without `new_members`, the group is destructed.
void Collectives::serve_group(const std::shared_ptr<Request>& request, const ProcArray& new_members,
                              pmix_info_cbfunc_t done, void* context) {
  const auto context_id = std::make_shared<std::size_t>();
  const auto reply = [=](pmix_status_t status, const Bytes& all) {
    auto* results = new InfoArray;
    if (status == PMIX_SUCCESS && new_members) {
      results->add(PMIX_GROUP_MEMBERSHIP, PMIX_PROC, std::span(*new_members));
      results->add(PMIX_GROUP_CONTEXT_ID, *context_id);
      add_member_info(*results, all);
    }
    reply_with_info(status, results, done, context);
  };
  const OnData answer =
      answer_in_time(loop_, request->directives, libpmix().release.times_groups(), reply);
  start_collective(request, [=, this](pmix_status_t status, const Bytes& all) {
    modex_.forget(request->key);
    groups_.erase(request->collective.group);
    if (status == PMIX_SUCCESS && new_members) {
      groups_.emplace(request->collective.group, request->collective.members);
      *context_id = next_context_id(request->key);
    }
    answer(status, all);
  });
}

// Every member computes the same id without communication. It is never 0 or all ones, which clients
// reserve.
std::size_t Collectives::next_context_id(const FenceKey& key) {
  return std::hash<std::string>()(fmt::format("{} {}", times_built_[key.name]++, key.name)) / 2 + 1;
}

std::optional<FenceKey> Collectives::key_of(const Operation& collective) const {
  const auto found = worlds_.members(collective.members);
  if (!found) return std::nullopt;
  return FenceKey{fmt::format("pmix {} {}", found->ranks.to_string(), collective.group),
                  found->hosts, found->ranks};
}

void Collectives::start_collective(const std::shared_ptr<Request>& request, const OnData& done) {
  worlds_.resolve(request->collective.members, [=, this] { enter(*request, done); });
}

void Collectives::enter(Request& request, const OnData& done) {
  auto key = key_of(request.collective);
  if (!key) {
    done(PMIX_ERR_BAD_PARAM, {});
    return;
  }
  request.key = *key;
  tracker_.complete([&](const Operation& any) {
    const auto other = key_of(any);
    return other && other->name == key->name;
  });
  const bool is_group = !request.collective.group.empty();
  const bool is_world = !is_group && key->ranks == world_.in_step(world_.all_ranks());
  if (request.directives.timeout) {
    key->ranks = {};
  } else if (request.directives.member_left && needs_all_members_) {
    // libpmix would complete the fence without that member, and the others would then fail for lack
    // of its data. Leave the fence pending, so that the missing rank is reported.
    broken_fences_.push_back(std::move(*key));
    return;
  }
  // libpmix stores the members' group info only from the result, so that must include our own.
  const auto release = [this, done,
                        own = is_group ? request.blob : ""](const Result<Bytes>& result) {
    if (!result) {
      on_error_(result.error());
      return;
    }
    done(PMIX_SUCCESS, own.empty() ? *result : Bytes(own + std::string(result->view())));
  };
  if (!is_world) {
    modex_.fence_subset(*key, request.blob, release);
  } else if (!modex_.needs_rank_data(*key, request.blob)) {
    modex_.fence_world(*key, request.blob, std::nullopt, release);
  } else {
    read_commits(
        [this, key, release, blob = Bytes(std::move(request.blob))](Modex::RankData ranks) {
          modex_.fence_world(*key, blob.view(), std::move(ranks), release);
        });
  }
}

// Reads the data that this host's ranks have committed. libpmix answers requests in order, holds
// one for a rank that has not committed, and answers one for the wildcard rank at once. So a rank
// with no answer before the wildcard's has no data.
void Collectives::read_commits(std::function<void(Modex::RankData)> done) {
  const auto found = std::make_shared<Modex::RankData>(world_.local_ranks.size());
  const auto unanswered = std::make_shared<RankSet>();
  for (const Rank rank : world_.local_ranks) {
    if (uncommitted_.contains(rank)) continue;
    unanswered->insert(rank);
    request_data_(rank, [=, this](int status, const Bytes& data) {
      unanswered->erase(rank);
      uncommitted_.erase(rank);
      if (status == PMIX_SUCCESS) (*found)[world_.local_rank_of(rank)] = data.view();
    });
  }
  request_data_(Rank{PMIX_RANK_WILDCARD}, [=, this](int, const Bytes&) {
    uncommitted_ |= *unanswered;
    done(*found);
  });
}

std::vector<PendingCollective> Collectives::pending_collectives() {
  std::vector<PendingCollective> found;
  for (const auto& [collective, ranks] : tracker_.waiting()) {
    const auto key = key_of(collective);
    if (!key) {
      worlds_.resolve(collective.members, [] {});  // The next call will know the world.
      continue;
    }
    // Ranks may name the same members in different ways, such as by a wildcard or by a list.
    auto same = std::ranges::find(found, key->name, [](auto& any) { return any.key.name; });
    if (same == found.end()) same = found.insert(same, {*key, {}});
    same->entered |= world_.in_step(ranks);
  }
  for (const FenceKey& key : broken_fences_) found.push_back({key, connected_});
  return found;
}

}  // namespace ramify::pmi::pmix::server
