#include <set>
#include <utility>

#include "launcher/cmd/slurm/het_job.h"

namespace ramify::cmd::slurm {
namespace {

constexpr std::string_view directive_mark = "#SBATCH";

// Returns whether the next component begins.
bool add_directive(JobOptions& options, std::string_view text, const std::string& location) {
  const auto line = shell_words(text);
  if (!line) {
    options.fail(location + line.error().message, exit_status::bad_usage);
    return false;
  }
  const Words rest = options.add_gnu_words(*line, location);
  if (rest.empty()) return false;
  const std::string word = lowercase(rest.front());
  if (rest.size() == 1 && (word == "hetjob" || word == "packjob")) return true;
  const bool has_long_dash = rest.front().starts_with("–") || rest.front().starts_with("—");
  options.fail(fmt::format("{}{} is not an option. {}", location, quote(rest.front()),
                           has_long_dash ? "Its dash is a typographic one: write --"
                                         : "A value with spaces needs quotes, and a comment '#'"),
               exit_status::bad_usage);
  return false;
}

}  // namespace

void add_directives(HetJobOptions& job, std::string_view script, std::string_view name) {
  std::set<std::string_view> warned;
  const bool has_directives = script.find(directive_mark) != npos;
  std::size_t first_command = 0;
  JobOptions* options = &job.first();
  for (std::size_t number = 0; const std::string_view line : split(script, '\n')) {
    const std::string location = fmt::format("{}:{}: ", name, ++number);
    const auto skip = [&](std::string_view kind, const std::string& why) {
      if (warned.insert(kind).second) job.first().warn(location + why);
    };
    if (line.ends_with('\r') && line.starts_with(directive_mark))
      options->fail(location +
                    "it has a Windows line end (CRLF). Convert the script with dos2unix");
    if (line.starts_with(directive_mark) && first_command == 0) {
      if (add_directive(*options, line.substr(directive_mark.size()), location))
        options = &job.component(job.components().size());
    } else if (line.starts_with(directive_mark)) {
      skip("late",
           fmt::format(
               "this #SBATCH is not read, since it follows the command on line {}. Move it up",
               first_command));
    } else if (lowercase(trim(line)).starts_with("#sbatch ") && first_command == 0) {
      skip("misspelt", "this line is not read. Write #SBATCH in capitals, at the margin");
    } else if (line.starts_with("#PBS ") && !has_directives) {
      skip("pbs", "#PBS lines are not read. Write their options as #SBATCH lines");
    } else if (first_command == 0 && !trim(line).empty() && !trim(line).starts_with('#')) {
      first_command = number;
    }
  }
}

}  // namespace ramify::cmd::slurm
