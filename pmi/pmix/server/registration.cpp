#include "pmi/pmix/server/registration.h"

#include <hwloc.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cstdlib>
#include <memory>

#include "base/text.h"
#include "pmi/pmix/info.h"
#include "pmi/pmix/workarounds/node_resolver.h"

// Registration is sparse: a host describes its own ranks, and not the whole job. Full maps would
// cost libpmix 500 MB at 300,000 ranks, and it copies them into every client.

namespace ramify::pmi::pmix::server {
namespace {

// Up to this size the other hosts' ranks are described too, so that errors can name their hosts.
constexpr std::uint32_t max_fully_described_size = 256;

Status check_registration(pmix_status_t status) {
  if (status == PMIX_SUCCESS || status == PMIX_OPERATION_SUCCEEDED) return {};
  return fail("libpmix refuses the job: {}", libpmix().error_string(status));
}

std::string job_directory(const Settings& settings) { return settings.directory + "/job"; }

Rank first_rank_of(const World& world, std::uint32_t program) {
  return Rank{program == 0 ? 0 : world.program_ends[program - 1]};
}

// `programs` is empty for a world that has no rank here.
void describe_world(InfoArray& info, const World& world,
                    std::span<const Settings::Program> programs) {
  info.add(PMIX_JOBID, world.id);
  info.add(PMIX_JOB_SIZE, world.size());
  info.add(PMIX_MAX_PROCS, world.size());
  info.add(PMIX_UNIV_SIZE, world.universe_size);
  info.add(PMIX_NUM_NODES, world.layout.host_count());
  info.add(PMIX_JOB_NUM_APPS, static_cast<std::uint32_t>(world.program_ends.size()));
  std::vector<std::uint32_t> sizes;
  std::vector<std::uint32_t> first_ranks;
  for (std::uint32_t program = 0; program < world.program_ends.size(); ++program) {
    first_ranks.push_back(number(first_rank_of(world, program)));
    sizes.push_back(world.program_ends[program] - first_ranks.back());
    InfoArray app;
    app.add(PMIX_APPNUM, program);
    app.add(PMIX_APP_SIZE, sizes.back());
    app.add(PMIX_APPLDR, first_rank_of(world, program));
    if (!programs.empty()) {
      app.add(PMIX_APP_ARGV, join(programs[program].command, " "));
      app.add(PMIX_WDIR, programs[program].directory);
    }
    info.add(PMIX_APP_INFO_ARRAY, app);
  }
  info.add("OMPI_APP_SIZES", join(sizes, " "));
  info.add("OMPI_FIRST_RANKS", join(first_ranks, " "));
}

// Some clients read these attributes from the job, and others from their own rank.
void describe_parent(InfoArray& info, const proto::SpawnParent& parent) {
  info.add(PMIX_SPAWNED, true);
  info.add(PMIX_PARENT_ID, pmix_process(parent.process()));
}

void describe_local_world(InfoArray& info, const LocalWorld& world, const Settings& settings) {
  info.add(PMIX_NODE_LIST, join(world.host_names, ","));
  if (const auto mapping = process_mapping(world.layout)) info.add(PMIX_ANL_MAP, *mapping);
  info.add(PMIX_TMPDIR, settings.directory);
  info.add(PMIX_NSDIR, job_directory(settings));
  info.add(PMIX_TDIR_RMCLEAN, true);
  // Open MPI 5 takes the key's presence for true, whatever its value.
  if (settings.oversubscribed) info.add(PMIX_NODE_OVERSUBSCRIBED, true);
  if (world.parent) describe_parent(info, *world.parent);
}

void describe_host(InfoArray& info, const World& world, HostId host) {
  const std::vector<Rank> ranks = world.layout.ranks_on(host).members();
  InfoArray node;
  node.add(PMIX_NODEID, number(world.in_step(host)));
  node.add(PMIX_HOSTNAME, world.host_names[number(host)]);
  node.add(PMIX_LOCAL_PEERS, workarounds::local_peers(world, host));
  node.add(PMIX_LOCALLDR, ranks.front());
  node.add(PMIX_LOCAL_SIZE, static_cast<std::uint32_t>(ranks.size()));
  node.add(PMIX_NODE_SIZE, static_cast<std::uint32_t>(ranks.size()));
  info.add(PMIX_NODE_INFO_ARRAY, node);
}

std::uint16_t count_local_rank(const World& world, Rank rank) {
  const RankSet peers = world.layout.ranks_on(world.layout.host_of(rank));
  return static_cast<std::uint16_t>((peers & RankSet({0, number(rank) + 1})).size() - 1);
}

void describe_rank(InfoArray& process, const World& world, Rank rank, std::uint16_t local_rank) {
  const HostId host = world.layout.host_of(rank);
  process.add(PMIX_RANK, rank);  // Must come first.
  process.add(PMIX_NODEID, number(world.in_step(host)));
  process.add(PMIX_HOSTNAME, world.host_names[number(host)]);
  process.add(PMIX_APPNUM, world.program_of(rank));
  process.add(PMIX_GLOBAL_RANK, world.in_step(rank));
  process.add(PMIX_APP_RANK,
              Rank{number(rank) - number(first_rank_of(world, world.program_of(rank)))});
  process.add(PMIX_LOCAL_RANK, local_rank);
}

class PmixCpuset {
 public:
  explicit PmixCpuset(const CpuSet& cpus) {
    hwloc_bitmap_list_sscanf(bitmap_.get(), cpus.to_string().c_str());
  }
  pmix_cpuset_t* get() { return &cpuset_; }

 private:
  std::unique_ptr<hwloc_bitmap_s, decltype(&hwloc_bitmap_free)> bitmap_{hwloc_bitmap_alloc(),
                                                                        hwloc_bitmap_free};
  std::string source_ = "hwloc";
  pmix_cpuset_t cpuset_{source_.data(), bitmap_.get()};
};

// The packages, caches and cores that hold these CPUs.
void describe_locality(InfoArray& process, const CpuSet& cpus) {
  char* text = nullptr;
  libpmix().generate_locality_string(PmixCpuset(cpus).get(), &text);
  if (text) process.add(PMIX_LOCALITY_STRING, std::string(text));
  std::free(text);
}

// The distance from these CPUs to each network adapter and GPU.
void describe_device_distances(InfoArray& process, const CpuSet& cpus, hwloc_topology* topology) {
  if (!hwloc_get_next_osdev(topology, nullptr)) return;
  std::string source = "hwloc";
  pmix_topology_t machine{source.data(), topology};
  // Ask for each type separately, because libpmix fails a whole request if it cannot name one
  // device.
  std::vector<pmix_device_distance_t> distances;
  for (const pmix_device_type_t type :
       {PMIX_DEVTYPE_OPENFABRICS, PMIX_DEVTYPE_NETWORK, PMIX_DEVTYPE_GPU}) {
    InfoArray wanted;
    wanted.add(PMIX_DEVICE_TYPE, PMIX_DEVTYPE, &type);
    pmix_device_distance_t* found = nullptr;
    std::size_t count = 0;
    libpmix().compute_distances(&machine, PmixCpuset(cpus).get(), wanted.data(), wanted.size(),
                                &found, &count);
    distances.insert(distances.end(), found, found + count);
    std::free(found);
  }
  if (!distances.empty())
    process.add(PMIX_DEVICE_DISTANCES, PMIX_DEVICE_DIST, std::span(distances));
  for (const pmix_device_distance_t& distance : distances) {
    std::free(distance.uuid);
    std::free(distance.osname);
  }
}

void describe_local_rank(InfoArray& process, const LocalWorld& world, const Settings& settings,
                         const RegistrationOptions& options, Rank rank) {
  const auto local_rank = static_cast<std::uint16_t>(world.local_rank_of(rank));
  describe_rank(process, world, rank, local_rank);
  process.add(PMIX_NODE_RANK, local_rank);
  const CpuSet& cpus = settings.cpus[local_rank];
  describe_locality(process, cpus);
  // Open MPI 5 considers a rank bound, and picks the nearest adapter, only if it has PMIX_CPUSET.
  if (settings.pinned) process.add(PMIX_CPUSET, "hwloc:" + cpus.to_string());
  if (settings.pinned && options.with_device_distances)
    describe_device_distances(process, cpus, options.topology);
  if (world.parent) describe_parent(process, *world.parent);
}

// All the ranks of a small world. In a large one, only `own` and the last rank, without which
// clients fail to start.
RankSet ranks_to_describe(const World& world, RankSet own) {
  if (world.size() <= max_fully_described_size) return world.all_ranks();
  own.insert(Rank{world.size() - 1});
  return own;
}

// The least that libpmix takes for an entry.
void place_ranks(InfoArray& info, const World& world, const RankSet& ranks) {
  for (const Rank rank : ranks.members()) {
    InfoArray process;
    process.add(PMIX_RANK, rank);
    process.add(PMIX_NODEID, number(world.in_step(world.layout.host_of(rank))));
    info.add(PMIX_PROC_DATA, process);
  }
}

Status register_namespace(const World& world, std::size_t local_ranks, InfoArray& info) {
  const pmix_proc_t process = pmix_process(world.name_space, Rank{});
  return check_registration(libpmix().register_nspace(process.nspace, static_cast<int>(local_ranks),
                                                      info.data(), info.size(), nullptr, nullptr));
}

}  // namespace

Status register_local_world(const LocalWorld& world, const Settings& settings,
                            RegistrationOptions options) {
  mkdir(job_directory(settings).c_str(), S_IRWXU);  // The store shmem2 expects to find it.
  InfoArray info;
  describe_world(info, world, settings.programs);
  describe_local_world(info, world, settings);
  const bool is_whole = options.with_all_nodes || world.size() <= max_fully_described_size;
  for (const HostId host : is_whole ? world.all_hosts().members() : std::vector{world.host})
    describe_host(info, world, host);
  const RankSet described = ranks_to_describe(world, world.layout.ranks_on(world.host));
  if (options.with_all_ranks) place_ranks(info, world, world.all_ranks() - described);
  for (const Rank rank : described.members()) {
    InfoArray process;
    if (world.layout.host_of(rank) == world.host) {
      describe_local_rank(process, world, settings, options, rank);
    } else {
      describe_rank(process, world, rank, count_local_rank(world, rank));
    }
    // Open MPI 5 finds the members of a process set by asking for this of each rank.
    const std::string& process_set = settings.programs[world.program_of(rank)].process_set;
    if (!process_set.empty()) process.add(PMIX_PSET_NAME, process_set);
    info.add(PMIX_PROC_DATA, process);
  }

  Status status = register_namespace(world, world.local_ranks.size(), info);
  const uid_t user = settings.appears_as_root ? 0 : geteuid();
  const gid_t group = settings.appears_as_root ? 0 : getegid();
  for (const Rank rank : world.local_ranks) {
    if (!status) break;
    const pmix_proc_t process = pmix_process(world.name_space, rank);
    status = check_registration(
        libpmix().register_client(&process, user, group, nullptr, nullptr, nullptr));
  }
  return status;
}

std::vector<std::string> dstore_variables(const LocalWorld& world) {
  const pmix_proc_t process = pmix_process(world.name_space, world.local_ranks.front());
  char** environment = nullptr;
  libpmix().setup_fork(&process, &environment);
  std::vector<std::string> variables;
  for (char* const entry : until_null(environment)) {
    if (std::string_view(entry).starts_with("PMIX_DSTORE_")) variables.emplace_back(entry);
    std::free(entry);
  }
  std::free(static_cast<void*>(environment));
  return variables;
}

Status restore_local_size(const LocalWorld& world, std::size_t size) {
  InfoArray info;
  info.add(PMIX_REGISTER_NODATA, true);
  return register_namespace(world, size, info);
}

// The world's hosts are left out. Even on this machine its ranks have another agent and directory,
// and MPI must not try to share memory with them.
Status register_remote_world(const World& world) {
  InfoArray info;
  describe_world(info, world, {});
  for (const Rank rank : ranks_to_describe(world, {}).members()) {
    InfoArray process;
    describe_rank(process, world, rank, count_local_rank(world, rank));
    info.add(PMIX_PROC_DATA, process);
  }
  return register_namespace(world, 0, info);
}

}  // namespace ramify::pmi::pmix::server
