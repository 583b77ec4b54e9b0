#include "launcher/overlay/bring_script.h"

#include <set>

#include "base/size.h"
#include "base/text.h"
#include "base/version.h"
#include "launcher/cache/cache.h"
#include "launcher/spec/brought_ramify.h"

namespace ramify::overlay {
namespace {

// This chooses the directory as Cache::open does, and runs nothing from one that others can write.
// Each use touches an entry's index, so a file that is newer has been changed, and is not run.
constexpr std::string_view search_commands = R"sh(
say() { printf '\n%s %s\n' "$mark" "$*"; }
stop() { say "$(printf %s "$*" | tr '\n' ' ')"; exit 1; }
start() { say starting; exec "$1/bin/ramify" from-cache "$cache" "$limit" "$key" "$role"; }
make_private() {
  (umask 077 && mkdir -p "$1") && cd -P "$1" || return
  [ -w . ] && [ -n "$(find . -prune -user "$(id -u)" ! -perm -020 ! -perm -002)" ] && return
  echo "$1 is not for this user alone to write"
  return 1
}

if [ -n "$installed" ] && [ "$("$installed" --version </dev/null 2>&1)" = "$version" ]; then
  say starting
  exec "$installed" "$role"
fi
for tool in chmod find head id ln mkdir mv rm sha256sum uname; do
  command -v $tool >/dev/null || stop lacks-tool $tool
done
[ "$(uname -sm)" = "$system" ] || stop other-system "$(uname -sm)"

if [ -n "$cache" ]; then
  set -- "$cache"
else
  set -- "/var/tmp/ramify-$(id -u)"
  case $XDG_CACHE_HOME in
    /*) set -- "$XDG_CACHE_HOME/ramify" "$@" ;;
    *) case $HOME in /*) set -- "$HOME/.cache/ramify" "$@" ;; esac ;;
  esac
fi
refusals=
for place do
  cache=$({ make_private "$place" && (make_private "$PWD/entries") && pwd; } 2>&1) && break
  refusals=${refusals:+$refusals; }$cache cache=
done
[ -n "$cache" ] || stop no-cache "$refusals"

entry=$cache/entries/$key
if {
  [ -f "$entry/index" ] && [ -z "$(find "$entry/data" -type f -newer "$entry/index")" ] &&
    "$entry/data/bin/ramify" from-cache "$cache" "$limit" "$key"
} </dev/null >/dev/null 2>&1; then
  start "$entry/data"
fi
say absent
)sh";

// The files arrive outside the entries, where another launch would take them for a dropped draft.
// A shell that was killed has left its own, which go after a day.
constexpr std::string_view commands_before_files = R"sh(
put() { why=$({ umask 077 && cd "$arrival" && "$@"; } 2>&1) || stop cannot-write "$cache: $why"; }
copy_input() { head -c "$1" >"$3" && chmod "$2" "$3"; }
receive() { say next-file; put copy_input "$@"; }
is_whole() { (cd "$1" && printf %s "$digests" | sha256sum -c) >/dev/null 2>&1; }

find "$cache"/.arriving-* -prune -mtime +0 -exec rm -rf {} + 2>/dev/null
arrival=$cache/.arriving-$mark
trap 'rm -rf "$arrival"' EXIT
trap 'exit 1' HUP INT PIPE TERM
why=$(mkdir -m 700 "$arrival" 2>&1) || stop cannot-write "$cache: $why"
put copy_input 0 700 empty-script </dev/null
"$arrival/empty-script" </dev/null 2>/dev/null || stop noexec "$cache"
put rm empty-script
)sh";

// The cache removes an entry with a hidden name once nobody uses it.
constexpr std::string_view commands_after_files = R"sh(
is_whole "$arrival" || stop damaged
why=$("$arrival/bin/ramify" --version </dev/null 2>&1) || stop cannot-run "${why##*/ramify: }"
if [ -d "$entry" ] && ! is_whole "$entry/data"; then mv "$entry" "$cache/entries/.$mark"; fi
start "$arrival"
)sh";

std::string assignment(std::string_view name, std::string_view value) {
  return fmt::format("{}={}\n", name, shell_quote(value));
}

}  // namespace

// An executable in a cache counts as absent, so that it is checked and held like any entry.
std::string BringScript::search() const {
  return "{\n" + assignment("mark", mark) +
         assignment("installed", spec::entry_of(installed) ? "" : installed) +
         assignment("version", fmt::format("ramify {}", version())) + assignment("role", role) +
         assignment("system", system) + assignment("cache", cache) +
         assignment("limit", cache_limit) + assignment("key", files.key) +
         std::string(search_commands) + "}\n";
}

std::string BringScript::receive() const {
  std::set<std::string> folders;
  std::string commands;
  std::string digests;
  for (const cache::OwnFiles::Member& member : files.members) {
    folders.insert(shell_quote(cache::Path(member.name).parent_path().native()));
    const std::string name = shell_quote(member.name);
    if (member.link_target.empty()) {
      commands +=
          fmt::format("receive {} {} {}\n", member.size, member.is_executable ? 700 : 600, name);
      digests += fmt::format("{}  {}\n", member.digest, member.name);
    } else {
      commands += fmt::format("put ln -s {} {}\n", shell_quote(member.link_target), name);
    }
  }
  return fmt::format("{{\n{}{}put mkdir -p {}\n{}{}}}\n", assignment("digests", digests),
                     commands_before_files, join(folders, " "), commands, commands_after_files);
}

std::string BringScript::explain(std::string_view word, std::string_view details) const {
  const std::string said = quote(details);
  if (word == "other-system") {
    return fmt::format("it runs {}, and this Ramify is for '{}'. Install a build for it at {}",
                       said, system, quote(installed));
  }
  if (word == "lacks-tool")
    return fmt::format("it has no {}. Install that there, or Ramify at {}", said, quote(installed));
  if (word == "no-cache") {
    return fmt::format("it has no place for a cache: {}. Name a directory of your own in {}", said,
                       cache::directory_variable);
  }
  if (word == "noexec") {
    return fmt::format(
        "its cache, {}, is on a file system that is mounted noexec. Name another in {}", said,
        cache::directory_variable);
  }
  if (word == "cannot-write") {
    std::uint64_t size = 0;
    for (const cache::OwnFiles::Member& member : files.members) size += member.size;
    return fmt::format(
        "cannot write to its cache: {}. Make room for {} there, or name another in {}", said,
        format_size(size), cache::directory_variable);
  }
  if (word != "cannot-run") return "the copy that arrived does not match its digest. Start again";
  if (details.find("GLIBC_") != npos) {
    return fmt::format(
        "its C library is too old for this build: {}. Launch from Ramify's archive, which needs "
        "only glibc 2.28, or install a build for that host at {}",
        said, quote(installed));
  }
  return fmt::format(
      "this build does not run there: {}. Install what it lacks, or launch from Ramify's archive, "
      "which needs only glibc 2.28",
      said);
}

}  // namespace ramify::overlay
