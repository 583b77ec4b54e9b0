#include "launcher/container/extract.h"

#include <sys/stat.h>

#include <algorithm>
#include <array>

#include "base/text.h"
#include "launcher/container/tool.h"

namespace ramify::container {
namespace {

// A shell prints a tool's status, since an agent's event loop reaps every child.
constexpr const char* print_status = R"("$@" >/dev/null; echo $?)";

// An image is made for root, whom no mode keeps out.
void open_to_owner(const std::filesystem::path& path) {
  struct stat info{};
  if (lstat(path.c_str(), &info) != 0 || S_ISLNK(info.st_mode)) return;
  const mode_t wanted = (info.st_mode & ACCESSPERMS) | (S_ISDIR(info.st_mode) ? S_IRWXU : S_IRUSR);
  if (wanted != (info.st_mode & ALLPERMS)) chmod(path.c_str(), wanted);
  if (!S_ISDIR(info.st_mode)) return;
  std::error_code error;
  for (std::filesystem::directory_iterator entry(path, error), end; entry != end;
       entry.increment(error))
    open_to_owner(entry->path());
}

}  // namespace

Status Extractor::squashfs(const Path& file, std::uint64_t offset, const Path& folder) const {
  constexpr int has_skipped_devices = 2;
  std::vector<std::string> command{"unsquashfs", "-no-progress", "-no-xattrs", "-f", "-d", folder};
  if (offset > 0) command.insert(command.end(), {"-o", std::to_string(offset)});
  command.push_back(file);
  return run(std::move(command), "squashfs-tools", file, folder, has_skipped_devices);
}

Status Extractor::tar(const Path& file, const Path& folder) const {
  return run({"tar", "--extract", "--preserve-permissions", "--delay-directory-restore",
              "--anchored", "--exclude=dev/*", "--exclude=./dev/*", "-C", folder, "-f", file},
             "GNU tar", file, folder, 0);
}

// Apptainer must be told which kind an archive is.
Status Extractor::with_apptainer(const Path& file, bool is_archive, const Path& folder) const {
  std::string errors;
  for (const std::string_view kind : {is_archive ? "oci-archive:" : "", "docker-archive:"}) {
    const auto result = run_tool(
        std::to_array<std::string>({"/bin/sh", "-c", print_status, "sh", runtime_.path, "--silent",
                                    "build", "--disable-cache", "--sandbox", folder,
                                    std::string(kind) + file.native()}),
        {"PATH=" + runtime_.search_path, "APPTAINER_TMPDIR=" + folder.parent_path().native()});
    if (!result) return fail(result.error());
    open_to_owner(folder.parent_path());
    if (trim(result->output) == "0") return {};
    errors = result->errors;
    if (!is_archive) break;
  }
  return fail("{}", errors);
}

// The tool must not take itself for root, or it would try to give files away.
Status Extractor::run(std::vector<std::string> command, std::string_view package, const Path& file,
                      const Path& folder, int harmless_status) const {
  const auto tool = find_tool(command.front(), package, runtime_.search_path);
  if (!tool) return fail(tool.error());
  if (mkdir(folder.c_str(), ACCESSPERMS) != 0)
    return fail("cannot create {}: {}", quote(folder.native()), errno_text());
  std::error_code error;
  const Path real_folder = canonical(folder, error);
  const Path real_file = canonical(file, error);
  if (error || !is_regular_file(real_file, error)) return fail("a part of it is missing");
  std::ranges::replace(command, folder.native(), real_folder.native());
  std::ranges::replace(command, file.native(), real_file.native());
  command.front() = *tool;
  command.insert(command.begin(), {"/bin/sh", "-c", print_status, "sh"});
  command.insert(command.begin(),
                 {"--ro-bind", "/", "/", "--tmpfs", "/proc", "--dev", "/dev", "--ro-bind",
                  real_file, real_file, "--bind", real_folder, real_folder, "--chdir", "/"});
  command.insert(command.begin(), {runtime_.path, "--die-with-parent", "--unshare-pid",
                                   "--unshare-user", "--uid", "1", "--gid", "1"});

  const auto result = run_tool(command, {"PATH=" + runtime_.search_path, "LC_ALL=C"});
  if (!result) return fail(result.error());
  open_to_owner(real_folder);
  const auto status = parse_number<int>(trim(result->output));
  if (!status) return fail("{}", explain_runtime_failure(result->errors));
  if (status != 0 && status != harmless_status) return fail("{}", result->errors);
  return {};
}

}  // namespace ramify::container
