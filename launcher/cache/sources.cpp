#include "launcher/cache/sources.h"

#include <fcntl.h>

#include <algorithm>
#include <map>
#include <set>

#include "base/environment.h"
#include "base/file.h"
#include "base/step_result.h"
#include "base/text.h"
#include "launcher/cache/libraries.h"
#include "launcher/cache/packing.h"
#include "tree/net/crypto.h"

namespace ramify::cache {
namespace {

using proto::Copy;

bool leads_outside(const Path& relative) { return relative.empty() || *relative.begin() == ".."; }

// What lies within the working directory keeps its path, so that the ranks' arguments still lead to
// it.
void name_for_ranks(Copy& copy, const Path& directory) {
  const Path source = without_dots(directory / copy.source());
  const Path relative = source.lexically_relative(directory);
  copy.set_source(source);
  copy.set_name(leads_outside(relative) ? source.filename() : relative);
}

class Preparer {
 public:
  Preparer(spec::JobSpec& job_spec, const spec::InvocationContext& caller)
      : tasks_(job_spec.tasks),
        directory_(without_dots(caller.directory)),
        environment_(tasks_.environment.value_or(caller.environment)) {
    set_variables(environment_, tasks_.variables);
  }

  Status complete_copies();

 private:
  void place_program(spec::Program& program);
  void add_libraries(const Path& program, const std::vector<std::string>& variables = {});
  Status check_names() const;

  spec::Tasks& tasks_;
  google::protobuf::RepeatedPtrField<Copy>& copies_ = *tasks_.options.mutable_copies();
  Path directory_;
  std::vector<std::string> environment_;
  std::set<Path> searched_;
  std::vector<Copy> libraries_;
};

Status Preparer::complete_copies() {
  for (Copy& copy : copies_) {
    if (copy.use() == Copy::FOR_RANKS) {
      name_for_ranks(copy, directory_);
    } else {
      if (!copy.source().empty()) copy.set_source(directory_ / copy.source());
      copy.set_name(directory_ / copy.name());
    }
  }
  for (spec::Program& program : tasks_.programs) place_program(program);
  // A script may run any program that is copied.
  for (const Copy& copy : copies_) {
    if (!tasks_.options.starts_no_ranks()) add_libraries(copy.source());
  }
  copies_.Add(libraries_.begin(), libraries_.end());
  return check_names();
}

void Preparer::place_program(spec::Program& program) {
  if (tasks_.options.starts_no_ranks() || (copies_.empty() && !tasks_.options.copies_programs()))
    return;
  std::string& word = program.command.front();
  const Path directory = directory_ / program.directory.value_or("");
  const std::string search_path(
      find_variable(program.variables, "PATH").value_or(search_path_of(environment_)));
  std::optional<Path> found =
      word.find('/') == npos ? find_in_path(word, search_path) : directory / word;
  if (!found && (tasks_.options.searches_directory() || tasks_.options.copies_programs()))
    found = directory / word;
  if (!found) return;
  const Path executable = without_dots(directory / *found);

  // A target that has no source yet is for the first program.
  if (const auto target = std::ranges::find(copies_, "", &Copy::source); target != copies_.end()) {
    target->set_source(executable);
    if (std::error_code absent;
        is_directory(Path(target->name()), absent) || target->name().ends_with('/'))
      target->set_name(target->name() / executable.filename());
    word = target->name();
    add_libraries(executable, program.variables);
    return;
  }
  const auto holds_it = [&](const Copy& copy) {
    return copy.use() == Copy::FOR_RANKS &&
           !leads_outside(executable.lexically_relative(copy.source()));
  };
  if (tasks_.options.copies_programs() && std::ranges::none_of(copies_, holds_it)) {
    copies_.Add()->set_source(executable);
    name_for_ranks(*copies_.rbegin(), directory_);
  }
  if (const auto copy = std::ranges::find_if(copies_, holds_it); copy != copies_.end()) {
    copy->set_is_executed(true);
    program.options.set_copied_executable(
        without_dots(copy->name() / executable.lexically_relative(copy->source())));
    add_libraries(executable, program.variables);
  } else if (std::error_code absent; program.options.starts_among_copies() &&
                                     word.find('/') != npos && exists(executable, absent)) {
    word = executable;
  }
}

void Preparer::add_libraries(const Path& program, const std::vector<std::string>& variables) {
  if (tasks_.options.omits_libraries() || tasks_.options.has_container() ||
      !searched_.insert(program).second)
    return;
  std::vector<std::string> environment = environment_;
  set_variables(environment, variables);
  std::error_code absent;
  for (Copy& library : libraries_of(canonical(program, absent), environment)) {
    if (std::ranges::count(libraries_, library.name(), &Copy::name) == 0)
      libraries_.push_back(std::move(library));
  }
}

// A copy may lie within another, if that has either the same file there or none.
Status Preparer::check_names() const {
  std::multimap<Path, Path> sources;
  for (const Copy& copy : copies_) {
    if (copy.use() == Copy::FOR_RANKS) sources.emplace(copy.name(), copy.source());
  }
  for (const auto& [name, source] : sources) {
    for (const auto& [outer_name, outer_source] : sources) {
      const Path within = name.lexically_relative(outer_name);
      if (leads_outside(within)) continue;
      const Path other = without_dots(outer_source / within);
      if (std::error_code absent; other != source && (within == "." || exists(other, absent))) {
        return fail("{} and {} would both be copied as {}. Rename one", quote(other.native()),
                    quote(source.native()), quote(name.native()));
      }
    }
  }
  return {};
}

// These change while they are read: the cache, and the files to which the launcher writes.
Inodes own_files(const std::optional<Cache>& cache) {
  Inodes inodes;
  struct stat info{};
  if (cache && stat(cache->directory().c_str(), &info) == 0)
    inodes.emplace(info.st_dev, info.st_ino);
  std::error_code error;
  for (const auto& entry : std::filesystem::directory_iterator("/proc/self/fd", error)) {
    const int fd = parse_number<int>(entry.path().filename().native()).value_or(-1);
    if (fstat(fd, &info) == 0 && (fcntl(fd, F_GETFL) & O_ACCMODE) != O_RDONLY)
      inodes.emplace(info.st_dev, info.st_ino);
  }
  return inodes;
}

// A file that was written in the last moments could be written again without a change to its times.
bool has_settled(const proto::FileList& list) {
  const auto latest = std::chrono::system_clock::now().time_since_epoch() - std::chrono::seconds(2);
  return std::ranges::all_of(list.files(), [&](const File& file) {
    return std::chrono::nanoseconds(file.changed_ns()) < latest;
  });
}

}  // namespace

bool has_copies(const spec::JobSpec& job_spec) {
  const proto::RankOptions& options = job_spec.tasks.options;
  return !options.copies().empty() || options.copies_programs();
}

Result<PreparedStep> prepare_copies(spec::JobSpec job_spec, const spec::InvocationContext& caller) {
  const auto settings = Settings::parse(spec::value_in(caller.environment, directory_variable),
                                        spec::value_in(caller.environment, limit_variable));
  if (!settings) return fail(settings.error());
  if (const Status done = Preparer(job_spec, caller).complete_copies(); !done)
    return fail(done.error());

  std::optional<Cache> cache;  // The launcher can do without.
  PreparedStep step{std::move(job_spec)};
  const auto list_and_digest = [&](Copy& copy) -> Result<proto::FileList> {
    if (!cache && copy.use() != Copy::TO_TARGET)
      std::ignore = Cache::open(*settings).map([&](Cache opened) { cache = std::move(opened); });
    auto list = list_files(copy.source(), own_files(cache));
    if (!list) return list;
    copy.set_size(total_size(*list));
    copy.set_modified_ns(list->files(0).modified_ns());
    if (copy.use() == Copy::TO_TARGET) return list;
    auto digest = remembered_digest(copy.source(), *list, cache);
    if (!digest) return fail(digest.error());
    copy.set_digest(std::move(*digest));
    return list;
  };
  auto& copies = *step.job_spec.tasks.options.mutable_copies();
  for (auto copy = copies.begin(); copy != copies.end();) {
    auto list = list_and_digest(*copy);
    // A folder that root has installed has files that only root may read. It cannot travel, but
    // serves the hosts that see it.
    if (std::error_code absent;
        !list && copy->use() == Copy::IMAGE && is_directory(Path(copy->source()), absent)) {
      copy = copies.erase(copy);
      continue;
    }
    if (!list) return fail(list.error());
    step.files.push_back(std::move(*list));
    ++copy;
  }
  return step;
}

Result<std::string> remembered_digest(const Path& root, const proto::FileList& list,
                                      const std::optional<Cache>& cache) {
  constexpr std::uint64_t min_remembered_size = 256 * kibibyte;
  constexpr std::uint64_t min_announced_size = 4096 * mebibyte;
  constexpr std::size_t digest_size = 64;
  const std::uint64_t size = total_size(list);
  if (!cache || size < min_remembered_size) return digest_of(root, list);

  const Path record =
      cache->directory() / "digests" / fmt::format("{:016x}", tree::net::digest(root.native()));
  const std::string state = fmt::format("{:016x} ", tree::net::digest(list.SerializeAsString()));
  if (const std::string known = read_file(record).value_or("");
      known.starts_with(state) && known.size() == state.size() + digest_size &&
      known.find_first_not_of("0123456789abcdef", state.size()) == npos)
    return known.substr(state.size());

  if (size >= min_announced_size)
    print_error({fmt::format("reading {} of {} once, for its digest", format_size(size),
                             quote(root.native()))});
  const bool is_settled = has_settled(list);
  return digest_of(root, list).map([&](std::string digest) {
    std::error_code ignored;
    create_directory(record.parent_path(), ignored);
    if (is_settled) std::ignore = replace_file(record, state + digest, S_IRUSR | S_IWUSR);
    return digest;
  });
}

}  // namespace ramify::cache
