#include "launcher/cmd/slurm/directives.h"

#include <algorithm>
#include <array>
#include <set>
#include <vector>

namespace ramify::cmd::slurm {
namespace {

constexpr std::string_view sbatch_mark = "#SBATCH";

struct Directive {
  std::string_view mark;
  std::string_view text;  // After the mark.
  std::string location;
};

std::string_view mark_of(std::string_view line) {
  if (line.starts_with(sbatch_mark)) return sbatch_mark;
  const std::string_view word = line.substr(0, line.find_first_of(whitespace));
  return word == "#PBS" || word == "#BSUB" ? word : "";
}

// Returns the directives that precede the script's first command.
std::vector<Directive> find_directives(std::string_view script, std::string_view name,
                                       JobOptions& options) {
  std::vector<Directive> directives;
  std::set<std::string_view> warned;
  std::size_t first_command = 0;
  for (std::size_t number = 0; const std::string_view line : split(script, '\n')) {
    const std::string location = fmt::format("{}:{}: ", name, ++number);
    const auto skip = [&](std::string_view kind, const std::string& why) {
      if (warned.insert(kind).second) options.warn(location + why);
    };
    const std::string_view mark = mark_of(line);
    if (mark == sbatch_mark && line.ends_with('\r'))
      options.fail(location + "it has a Windows line end (CRLF). Convert the script with dos2unix");
    if (!mark.empty() && first_command == 0) {
      directives.push_back({mark, line.substr(mark.size()), location});
    } else if (!mark.empty()) {
      skip(mark, fmt::format("this {} is not read, since it follows the command on line {}. Move "
                             "it up",
                             mark, first_command));
    } else if (lowercase(trim(line)).starts_with("#sbatch ") && first_command == 0) {
      skip("misspelt", "this line is not read. Write #SBATCH in capitals, at the margin");
    } else if (first_command == 0 && !trim(line).empty() && !trim(line).starts_with('#')) {
      first_command = number;
    }
  }
  return directives;
}

// Adds the options of one #SBATCH line to the last component, or begins the next component.
void add_sbatch_line(HetJobOptions& job, const Directive& directive) {
  JobOptions& options = job.components().back();
  const std::string& location = directive.location;
  const auto line = shell_words(directive.text);
  if (!line) return options.fail(location + line.error().message, exit_status::bad_usage);
  const Words rest = options.add_gnu_words(*line, location);
  if (rest.empty()) return;
  const std::string word = lowercase(rest.front());
  if (rest.size() == 1 && (word == "hetjob" || word == "packjob")) return job.add_component();
  const bool has_long_dash = rest.front().starts_with("–") || rest.front().starts_with("—");
  options.fail(fmt::format("{}{} is not an option. {}", location, quote(rest.front()),
                           has_long_dash ? "Its dash is a typographic one: write --"
                                         : "A value with spaces needs quotes, and a comment '#'"),
               exit_status::bad_usage);
}

// A script that also has #SBATCH lines was written for Slurm too, and must not fail for the others.
void add_translated_line(JobOptions& options, const Directive& directive, bool is_for_slurm_too) {
  const auto translation = shell_words(directive.text)
                               .and_then(directive.mark == "#PBS" ? translate_pbs : translate_bsub);
  if (!translation) {
    const std::string message =
        fmt::format("{}{}. Write an #SBATCH line in its place, or use --ignore-pbs",
                    directive.location, translation.error().message);
    return is_for_slurm_too ? options.warn(message) : options.fail(message);
  }
  options.add_gnu_words(translation->options, directive.location);
  for (const std::string& word : translation->left_out) {
    if (!is_for_slurm_too)
      options.warn(fmt::format("{}{} is left out, since sbatch has no such option",
                               directive.location, quote(word)));
  }
}

}  // namespace

void add_directives(HetJobOptions& job, std::string_view script, std::string_view name,
                    bool ignores_pbs) {
  const std::vector<Directive> directives = find_directives(script, name, job.first());
  bool has_own = false;
  for (const Directive& each : directives) {
    has_own |= each.mark == sbatch_mark;
    ignores_pbs |= each.mark == sbatch_mark && each.text.find("--ignore-pbs") != npos;
  }
  for (const Directive& each : directives) {
    if (each.mark != sbatch_mark && !ignores_pbs) add_translated_line(job.first(), each, has_own);
  }
  for (const Directive& each : directives) {
    if (each.mark == sbatch_mark) add_sbatch_line(job, each);
  }
}

}  // namespace ramify::cmd::slurm
