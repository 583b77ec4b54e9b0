#include <fmt/format.h>
#include <gmock/gmock.h>

#include <fstream>

#include "cgroup/affinity/gpu_binding.h"
#include "cgroup/affinity/machine.h"

namespace ramify::cgroup::affinity {
namespace {

// Four cards in made-up trees of /proc, /sys and /dev. Card N is on bus N + 1, beside CPU N.
class GpuDrivers : public testing::Test {
 protected:
  GpuDrivers() {
    std::string pattern = std::filesystem::temp_directory_path() / "ramify-gpus-XXXXXX";
    root_ = mkdtemp(pattern.data());
  }
  ~GpuDrivers() override { std::filesystem::remove_all(root_); }

  void put(const std::string& path, const std::string& text = "") const {
    std::filesystem::create_directories((root_ / path).parent_path());
    std::ofstream(root_ / path) << text;
  }

  // The minor numbers run against the bus, as they may on real machines.
  void load_nvidia() const {
    put("dev/nvidiactl");
    for (int card = 0; card < 4; ++card) {
      put(fmt::format("proc/driver/nvidia/gpus/0000:0{}:00.0/information", card + 1),
          fmt::format("Model: \t\t A100\nGPU UUID: \t GPU-c{}ffee\nDevice Minor: \t {}\n", card,
                      3 - card));
    }
  }

  void add_kfd_node(int node, int card, int partition = 0) const {
    put(fmt::format("sys/devices/virtual/kfd/kfd/topology/nodes/{}/properties", node),
        fmt::format("simd_count 440\nlocation_id {}\ndomain 0\ndrm_render_minor {}\n",
                    (card + 1) * 256 + partition, 128 + node));
  }

  // The GPU of a rank on each of these CPUs.
  std::string granted(Vendor vendor, const std::vector<std::uint32_t>& cpus,
                      std::optional<std::string_view> cuda_list = {}) const {
    Machine machine;
    for (std::uint32_t card = 0; card < 4; ++card)
      machine.gpus.push_back(
          {vendor, CpuSet({card, card + 1}), fmt::format("0000:0{}:00.0", card + 1)});
    machine.gpus = usable_gpus(machine.gpus, root_);

    GpuGroup group{.lookup =
                       [&](std::string_view name) {
                         return name == "CUDA_VISIBLE_DEVICES" ? cuda_list : std::nullopt;
                       },
                   .slice = HostSlice::whole(static_cast<std::uint32_t>(cpus.size()))};
    std::vector<CpuSet> rank_cpus;
    for (const std::uint32_t cpu : cpus) {
      group.local_ranks.push_back(rank_cpus.size());
      rank_cpus.push_back(CpuSet({cpu, cpu + 1}));
    }
    const auto grants = assign_gpus(machine, {&group, 1}, rank_cpus, 1);
    if (!grants) return grants.error().message;
    std::string names;
    for (const GpuBinding& grant : *grants) names += (names.empty() ? "" : " ") + grant.names;
    return names;
  }

 private:
  std::filesystem::path root_;
};

TEST_F(GpuDrivers, WithNoDriverEveryCardCounts) {
  for (const Vendor vendor : {Vendor::nvidia, Vendor::amd, Vendor::intel})
    EXPECT_EQ(granted(vendor, {3, 0}), "3 0");
}

TEST_F(GpuDrivers, CudaNumbersOnlyTheCardsWhoseFilesItMayUse) {
  load_nvidia();
  put("dev/nvidia0");
  put("dev/nvidia2");
  EXPECT_EQ(granted(Vendor::nvidia, {3, 1}), "1 0");
  EXPECT_EQ(granted(Vendor::nvidia, {3, 1}, "0,1"), "1 0");
  EXPECT_THAT(granted(Vendor::nvidia, {0, 1, 2}), testing::HasSubstr("but it has 2"));
}

TEST_F(GpuDrivers, AUuidIsAsNearAsItsCard) {
  load_nvidia();
  put("dev/nvidia0");
  put("dev/nvidia2");
  EXPECT_EQ(granted(Vendor::nvidia, {3, 1}, "GPU-c1ffee,GPU-c3"), "GPU-c3 GPU-c1ffee");
}

TEST_F(GpuDrivers, EachMigDeviceThatItMayUseCounts) {
  load_nvidia();
  for (const char* device : {"nvidia0", "nvidia1", "nvidia3"}) put(std::string("dev/") + device);
  for (const auto& [card, instance, minor] :
       {std::tuple(0, 1, 12), {0, 2, 21}, {0, 10, 93}, {1, 1, 147}}) {
    const std::string folder =
        fmt::format("proc/driver/nvidia/capabilities/gpu{}/mig/gi{}", card, instance);
    put(folder + "/access", fmt::format("DeviceFileMinor: {}\n", minor));
    put(folder + "/ci0/access", fmt::format("DeviceFileMinor: {}\n", minor + 1));
  }
  for (const int minor : {21, 22, 93, 94}) put(fmt::format("dev/nvidia-caps/nvidia-cap{}", minor));
  EXPECT_EQ(granted(Vendor::nvidia, {3, 3, 0}),
            "MIG-GPU-c3ffee/2/0 MIG-GPU-c3ffee/10/0 GPU-c0ffee");
  EXPECT_THAT(granted(Vendor::nvidia, {0, 1, 2, 3}), testing::HasSubstr("but it has 3"));
}

TEST_F(GpuDrivers, RocmNumbersTheUsableNodesInTheDriversOrder) {
  put("sys/devices/virtual/kfd/kfd/topology/nodes/0/properties", "simd_count 0\n");
  add_kfd_node(1, 0);
  add_kfd_node(2, 3);
  add_kfd_node(9, 1);
  add_kfd_node(10, 1, 1);
  for (const int node : {2, 9, 10}) put(fmt::format("dev/dri/renderD{}", 128 + node));
  EXPECT_EQ(granted(Vendor::amd, {1, 1, 3}), "1 2 0");
}

TEST_F(GpuDrivers, IntelsCardsNeedTheirRenderNodes) {
  for (int card = 0; card < 4; ++card)
    put(fmt::format("sys/bus/pci/devices/0000:0{}:00.0/drm/renderD{}/dev", card + 1, 128 + card));
  put("dev/dri/renderD130");
  put("dev/dri/renderD131");
  EXPECT_EQ(granted(Vendor::intel, {3, 2}), "1 0");
}

}  // namespace
}  // namespace ramify::cgroup::affinity
