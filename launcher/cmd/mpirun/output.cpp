#include "launcher/cmd/mpirun/output.h"

#include <unistd.h>

#include <filesystem>
#include <optional>
#include <string>

#include "launcher/cmd/mpirun/dialect.h"
#include "launcher/cmd/mpirun/directives.h"
#include "launcher/spec/file_pattern.h"

namespace ramify::cmd::mpirun {
namespace {

using Stream = proto::WrapperOptions::Stream;

constexpr std::string_view output_directives =
    "tag tag-detailed tag-fullname rank timestamp xml merge-stderr-to-stdout directory filename "
    "copy nocopy raw";

// The directives of --output, and those that the older options stand for.
Directives read_output_directives(MpirunOptions& options) {
  Directives directives = read_directives(options, "output", output_directives);
  if (options.has("merge-stderr-to-stdout")) directives["merge-stderr-to-stdout"];
  for (const auto option : std::to_array<MpirunOption>({"output-filename", "output-directory"})) {
    if (!options.has(option)) continue;
    const std::string text = *options.text(option);
    directives["directory"] = text.substr(0, text.find(':'));
    if (directives["directory"].empty()) options.refuse(option, "it needs a directory");
    if (lowercase(text).find(":nocopy") != npos) directives["nocopy"];
  }
  for (const std::string_view name : {"directory", "filename"}) {
    if (directives.contains(name) && directives[name].empty())
      options.refuse("output", fmt::format("write it as {}=PATH", name));
  }
  if (directives.contains("directory") && directives.contains("filename"))
    options.refuse("output", "give either a directory or a file's name, but not both");
  if (directives.contains("xml"))
    options.refuse("output", "output is not written as XML. Use --output tag");
  return directives;
}

std::string tag_of(const MpirunOptions& options, const Directives& directives) {
  if (directives.contains("tag-detailed")) return "[1,%t][%N:%p]";
  if (directives.contains("tag-fullname")) return "[ramify@1,%t]";
  if (directives.contains("tag") || options.has("tag-output")) return "[1,%t]";
  return directives.contains("rank") ? "[%t]" : "";
}

// Open MPI 5, which brought --output, puts the time in brackets and a space after the label.
void read_open_mpi_labels(const MpirunOptions& options, const Directives& directives,
                          spec::OutputStyle& style) {
  const bool is_newer = options.has("output");
  std::string start;
  if (directives.contains("timestamp") || options.has("timestamp-output"))
    start = is_newer ? "[%c]" : "%c";
  start += tag_of(options, directives);
  if (start.empty()) return;
  style.output_label = spec::Label{fmt::format("{}<stdout>:{}", start, is_newer ? " " : "")};
  style.errors_label = spec::Label{fmt::format("{}<stderr>:{}", start, is_newer ? " " : "")};
}

// Puts Ramify's fields in the place of Hydra's. `time` is what stands for %t.
std::string translate_pattern(std::string_view pattern, const std::string& time) {
  return spec::expand_pattern(
      pattern, {{'r', "%t"}, {'h', "%N"}, {'p', "%n"}, {'g', "0"}, {'t', time}, {'%', "%%"}});
}

bool has_only_hydra_fields(std::string_view pattern) {
  const spec::PatternFields blanks{{'r', ""}, {'h', ""}, {'p', ""},
                                   {'g', ""}, {'t', ""}, {'%', ""}};
  return spec::expand_pattern(pattern, blanks).find('%') == npos;
}

void read_hydra_labels(MpirunOptions& options, bool is_intel, spec::OutputStyle& style) {
  const std::string given =
      options.text_or("prepend-pattern", options.has("prepend-rank") ? "[%r] " : "");
  if (!has_only_hydra_fields(given))
    options.refuse("prepend-pattern", "its fields are %r, %h, %p, %g, %t and %%");
  const std::string pattern = fmt::format("{}{}", options.has("prepend-timestamp") ? "%d : " : "",
                                          translate_pattern(given, is_intel ? "%d" : "%e"));
  if (!pattern.empty()) style.output_label = style.errors_label = spec::Label{pattern};
}

// The files that each rank's own host writes.
class RankFiles {
 public:
  RankFiles(const spec::OutputStyle& style, const InvocationContext& caller)
      : style_(style), directory_(spec::escape_pattern(caller.directory)) {}

  Stream& route(int fd, const std::string& pattern) {
    Stream& stream = fd == STDOUT_FILENO ? *wrapper.mutable_output() : *wrapper.mutable_errors();
    stream.set_file(directory_ / pattern);
    if (const auto& label = fd == STDOUT_FILENO ? style_.output_label : style_.errors_label)
      stream.set_label(label->pattern);
    return stream;
  }

  proto::WrapperOptions wrapper;

 private:
  const spec::OutputStyle& style_;
  std::filesystem::path directory_;
};

// In these names %r stands for the padded rank, until pad_file_names() knows its width.
void add_open_mpi_files(const Directives& directives, RankFiles& files) {
  const bool is_directory = directives.contains("directory");
  if (!is_directory && !directives.contains("filename")) return;
  const std::string start =
      is_directory ? spec::escape_pattern(directives.at("directory")) + "/1/rank.%r/std"
                   : spec::escape_pattern(directives.at("filename")) + ".1.%r.";
  const bool is_merged = directives.contains("merge-stderr-to-stdout");
  const bool is_copied = !directives.contains("nocopy");
  files.route(STDOUT_FILENO, start + "out").set_is_copied(is_copied);
  files.route(STDERR_FILENO, start + (is_merged ? "out" : "err")).set_is_copied(is_copied);
  files.wrapper.set_makes_directories(true);
}

void add_hydra_files(MpirunOptions& options, RankFiles& own, std::vector<SharedFile>& shared) {
  const auto read_pattern = [&](int fd, MpirunOption option) {
    if (!options.has(option)) return;
    // A file is named once, when no time has passed.
    const std::string pattern = translate_pattern(*options.text(option), "0");
    if (spec::differs_by_rank(pattern)) {
      own.route(fd, pattern);
    } else {
      shared.push_back({fd, options.spelling(option), spec::expand_pattern(pattern, {})});
    }
  };
  read_pattern(STDOUT_FILENO, "outfile-pattern");
  read_pattern(STDERR_FILENO, "errfile-pattern");
  if (!options.has("output-from")) return;
  const auto rank = parse_number<std::uint32_t>(*options.text("output-from"));
  if (!rank) return options.refuse("output-from", "it takes the number of one rank");
  own.wrapper.mutable_output()->set_only_rank(*rank);
  own.wrapper.mutable_errors()->set_only_rank(*rank);
}

}  // namespace

void read_output(MpirunLine& line, const InvocationContext& caller, JobSpec& spec,
                 std::vector<SharedFile>& files) {
  MpirunOptions& options = line.all;
  spec::OutputStyle& style = spec.io.style;
  const Directives directives = read_output_directives(options);
  read_open_mpi_labels(options, directives, style);
  read_hydra_labels(options, is_for_intel(line, caller.environment), style);
  if (directives.contains("merge-stderr-to-stdout")) style.errors_fd = STDOUT_FILENO;
  if (directives.contains("raw")) style.separates_lines = false;
  if (directives.contains("tag-detailed")) spec.tasks.options.set_reports_processes(true);

  RankFiles own(style, caller);
  add_open_mpi_files(directives, own);
  add_hydra_files(options, own, files);
  if (!own.wrapper.has_output() && !own.wrapper.has_errors()) return;
  for (spec::Program& program : spec.tasks.programs)
    *program.options.mutable_wrapper() = own.wrapper;
}

void pad_file_names(JobSpec& spec, std::uint32_t ranks) {
  const spec::PatternFields padded{{'r', fmt::format("%{}t", std::to_string(ranks).size())},
                                   {'%', "%%"}};
  for (spec::Program& program : spec.tasks.programs) {
    if (!program.options.wrapper().makes_directories()) continue;
    proto::WrapperOptions& wrapper = *program.options.mutable_wrapper();
    for (Stream* stream : {wrapper.mutable_output(), wrapper.mutable_errors()})
      stream->set_file(spec::expand_pattern(stream->file(), padded));
  }
}

}  // namespace ramify::cmd::mpirun
