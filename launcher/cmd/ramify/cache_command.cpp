#include <fmt/chrono.h>

#include "base/environment.h"
#include "launcher/cache/work_folder.h"
#include "launcher/cmd/parser.h"
#include "launcher/cmd/ramify/commands.h"
#include "launcher/cmd/ramify/tables.h"

namespace ramify::cmd::native {
namespace {

using cache::Cache;

std::string draw_entries(const Cache& cache) {
  constexpr std::size_t shown_key_size = 12;
  std::vector<std::vector<std::string>> rows{{"KEY", "SIZE", "LAST USED", "SOURCE"}};
  std::uint64_t total = 0;
  for (const Cache::Usage& entry : cache.list()) {
    const std::time_t used = std::chrono::system_clock::to_time_t(entry.last_use);
    std::tm local{};
    localtime_r(&used, &local);
    rows.push_back({entry.key.substr(0, shown_key_size), format_size(entry.size),
                    entry.is_in_use ? "in use" : fmt::format("{:%Y-%m-%d %H:%M}", local),
                    printable(entry.description)});
    total += entry.size;
  }
  return fmt::format("{}{} holds {}, and its limit is {}.\n", rows.size() > 1 ? tabulate(rows) : "",
                     printable(cache.directory().native()), format_size(total),
                     format_size(cache.limit()));
}

int show_cache(const Cache& cache, bool clears) {
  // What an interrupted transfer has left goes in either case.
  cache.shrink_to(clears ? 0 : UINT64_MAX);
  std::string text = draw_entries(cache);
  for (const cache::Path& folder : cache::WorkFolder::tidy_all(cache)) {
    text += fmt::format("Ranks have left files in {}. Ramify never removes those.\n",
                        printable(folder.native()));
  }
  return print(text);
}

}  // namespace

int cache_command(Words arguments) {
  Parser parser("ramify cache",
                "List the files that have been brought to this host, or clear them.",
                "[list|clear]",
                "'clear' leaves what is in use. For other hosts, run this on them, as in\n"
                "'ramify run -H n1,n2 -l -D / ramify cache clear'. See 'man ramify-run'.");
  return parser.run(arguments, [](const Parser::Operands& words) -> Result<int> {
    const bool clears = words == Parser::Operands{"clear"};
    if (!clears && !words.empty() && words != Parser::Operands{"list"})
      return fail("write 'ramify cache list' or 'ramify cache clear'");
    return cache::Settings::parse(getenv_or(cache::directory_variable),
                                  getenv_or(cache::limit_variable))
        .and_then(Cache::open)
        .map([&](const Cache& cache) { return show_cache(cache, clears); });
  });
}

}  // namespace ramify::cmd::native
