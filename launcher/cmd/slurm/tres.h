#pragma once

#include <cstdint>
#include <optional>
#include <string>

#include "launcher/client/job_record.h"

// The sizes of jobs, steps and nodes as Slurm's trackable resources (TRES).
namespace ramify::cmd::slurm {

using NodeAllocations = google::protobuf::RepeatedPtrField<proto::NodeAllocation>;

struct Tres {
  std::uint64_t cpus = 0;
  std::uint64_t memory = 0;  // Bytes, or 0 if it is not counted.
  std::uint64_t nodes = 0;
  std::uint64_t gpus = 0;
};

Tres requested_tres(const proto::Listing::Entry& entry);
Tres allocated_tres(const NodeAllocations& nodes);
// What the job was given, or what it asks for if it has not started.
Tres tres_of(const proto::Listing::Entry& entry);
std::uint64_t tasks_of(const proto::Listing::Entry& entry);
std::uint64_t tasks_of(const NodeAllocations& nodes);

enum class TresStyle : std::uint8_t {
  job,              // "cpu=4,mem=2G,node=2,billing=4,gres/gpu=2"
  step,             // "cpu=4,mem=2G,node=2,gres/gpu=2"
  accounting,       // "billing=4,cpu=4,gres/gpu=2,mem=2G,node=2"
  accounting_step,  // "cpu=4,gres/gpu=2,mem=2G,node=2"
};

// Leaves out the amounts that are 0.
std::string format_tres(const Tres& tres, TresStyle style, std::optional<char> unit = {});
// Gives "1500M", "1.50G" or "2G": a larger unit is used only where that loses nothing. A `unit` is
// one of "KMGTP", and is used whatever the size.
std::string format_memory(std::uint64_t bytes, std::optional<char> unit = {});

}  // namespace ramify::cmd::slurm
