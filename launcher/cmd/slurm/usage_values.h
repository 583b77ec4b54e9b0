#pragma once

#include <string>

#include "launcher/cmd/slurm/sacct_fields.h"

// The values of the fields in which sacct and sstat show usage. What is not known is empty.
namespace ramify::cmd::slurm::sacct_values {

// What a field shows of a Statistic.
enum class Part { average, total, max, max_node, max_task, min, min_node, min_task };

std::string memory_text(const SacctLine& line, Part part);
std::string cpu_text(const SacctLine& line, Part part);
// Gives "cpu=00:00:02,mem=273120K".
std::string tres_usage_text(const SacctLine& line, Part part);

std::string user_time_text(const SacctLine& line);
std::string system_time_text(const SacctLine& line);
std::string total_time_text(const SacctLine& line);

}  // namespace ramify::cmd::slurm::sacct_values
