#pragma once

#include <optional>

#include "launcher/cmd/slurm/accounting_record.h"
#include "launcher/cmd/slurm/accounting_table.h"

// The output fields of sacct and sstat, with Slurm's names, widths and values.
namespace ramify::cmd::slurm {

struct SacctLine {
  const AccountedJob& job;
  const AccountingRecord& record;  // The job's own, or one of its steps'.
  std::optional<char> memory_unit;
  bool expands_patterns = false;
  bool shows_bytes = false;  // For the memory that was used, in place of `memory_unit`.
};

// Both are in the order of --helpformat, which also decides what an abbreviation stands for.
const TableFields<SacctLine>& sacct_fields();
const TableFields<SacctLine>& sstat_fields();

// Runs of fields that both --long and the default of sstat show.
inline constexpr std::string_view memory_and_cpu_fields =
    "MaxVMSize,MaxVMSizeNode,MaxVMSizeTask,AveVMSize,MaxRSS,MaxRSSNode,MaxRSSTask,AveRSS,MaxPages,"
    "MaxPagesNode,MaxPagesTask,AvePages,MinCPU,MinCPUNode,MinCPUTask,AveCPU";
inline constexpr std::string_view disk_fields =
    "MaxDiskRead,MaxDiskReadNode,MaxDiskReadTask,AveDiskRead,MaxDiskWrite,MaxDiskWriteNode,"
    "MaxDiskWriteTask,AveDiskWrite";
inline constexpr std::string_view tres_in_fields =
    "TRESUsageInAve,TRESUsageInMax,TRESUsageInMaxNode,TRESUsageInMaxTask,TRESUsageInMin,"
    "TRESUsageInMinNode,TRESUsageInMinTask,TRESUsageInTot";

}  // namespace ramify::cmd::slurm
