#include <algorithm>

#include "base/text.h"
#include "sched/config.h"

namespace ramify::sched {
namespace {

constexpr std::size_t max_include_depth = 16;
constexpr std::size_t max_files = 4096;

std::string without_comment(std::string_view line) {
  std::string kept;
  bool quoted = false;
  for (std::size_t i = 0; i < line.size() && (quoted || line[i] != '#'); ++i) {
    if (line.substr(i).starts_with("\\#")) ++i;
    if (line[i] == '"') quoted = !quoted;
    kept += line[i];
  }
  return kept.substr(0, kept.find_last_not_of(whitespace) + 1);
}

// Lines that backslashes have joined, and where each of them began.
struct LogicalLine {
  std::string file;
  std::size_t first_line = 0;
  std::string text;
  std::vector<std::size_t> starts;

  std::string place_of(std::size_t offset) const {
    const auto later = std::ranges::upper_bound(starts, offset) - starts.begin();
    return fmt::format("{}:{}", file, first_line + later - 1);
  }
};

ConfigLine split_settings(const LogicalLine& logical) {
  const std::string_view text = logical.text;
  const auto skip_space = [&](std::size_t from) {
    return std::min(text.find_first_not_of(whitespace, from), text.size());
  };
  const auto word_at = [&](std::size_t from) {
    return text.substr(from, text.find_first_of(whitespace, from) - from);
  };

  ConfigLine line;
  for (std::size_t at = skip_space(0); at < text.size(); at = skip_space(at)) {
    const std::string place = logical.place_of(at);
    const std::string_view key = word_at(at).substr(0, word_at(at).find('='));
    const std::size_t equals = skip_space(at + key.size());
    if (key.empty() || !text.substr(equals).starts_with('=')) {
      line.error = fmt::format("{}: {} is not KEY=VALUE. A value with spaces needs quotes", place,
                               quote(word_at(at)));
      break;
    }
    at = skip_space(equals + 1);
    std::string_view value = word_at(at);
    if (value.starts_with('"') || value.starts_with('\'')) {
      const std::size_t close = text.find(value.front(), at + 1);
      if (close == npos) {
        line.error = fmt::format("{}: the quote after {}= is never closed", place, key);
        break;
      }
      value = text.substr(at + 1, close - at - 1);
      at += 2;
    } else if (at > equals + 1 && equals == text.find_last_not_of(whitespace, equals - 1) + 1 &&
               value.find('=') != npos) {
      value = {};  // In "Features= Weight=2", the second word is not a value.
    }
    at += value.size();
    line.settings.push_back({std::string(key), std::string(value), place});
  }
  return line;
}

class LineReader {
 public:
  explicit LineReader(const FileReader& read) : read_(read) {}

  // `origin` is empty, or the location of the Include line with a colon after it.
  Status add_file(const std::filesystem::path& path, std::size_t depth,
                  std::string_view origin = "") {
    const auto content = read_(path);
    if (!content)
      return fail("{}cannot read {}: {}", origin, quote(path.native()), content.error().message);
    const auto lines = split_lines(*content);
    if (!lines) return fail("{}: {}", path.native(), lines.error().message);

    LogicalLine logical{path};
    for (std::size_t i = 0; i < lines->size(); ++i) {
      if (logical.starts.empty()) logical.first_line = i + 1;
      logical.starts.push_back(logical.text.size());
      const std::string line = without_comment((*lines)[i]);
      logical.text += line;
      if (line.ends_with('\\')) logical.text.pop_back();
      if (line.ends_with('\\') && i + 1 < lines->size()) continue;
      if (Status added = add(std::exchange(logical, {path}), depth); !added) return added;
    }
    return {};
  }

  std::vector<ConfigLine> take() { return std::move(lines_); }

 private:
  Status add(const LogicalLine& logical, std::size_t depth) {
    const std::string_view text = trim(logical.text);
    const std::string_view first = text.substr(0, text.find_first_of(whitespace));
    if (lowercase(first) == "include") {
      return include(logical, trim(text.substr(first.size())), depth + 1);
    }
    if (text.empty()) return {};
    for (const Setting& setting : lines_.emplace_back(split_settings(logical)).settings) {
      if (lowercase(setting.key) == "clustername") cluster_name_ = lowercase(setting.value);
    }
    return {};
  }

  Status include(const LogicalLine& from, std::string_view written, std::size_t depth) {
    if (depth > max_include_depth || ++files_ > max_files) {
      return fail("{}: Include goes over {} deep or {} files. Does a file include itself?",
                  from.place_of(0), max_include_depth, max_files);
    }
    std::string name(written);
    std::erase(name, '"');
    if (const std::size_t mark = name.find("%c"); mark != npos) {
      name.replace(mark, 2, cluster_name_);
    }
    return add_file(std::filesystem::path(from.file).parent_path() / name, depth,
                    from.place_of(0) + ": ");
  }

  const FileReader& read_;
  std::vector<ConfigLine> lines_;
  std::string cluster_name_;
  std::size_t files_ = 0;
};

}  // namespace

Result<std::vector<ConfigLine>> read_config_lines(const std::filesystem::path& path,
                                                  const FileReader& read) {
  LineReader reader(read);
  return reader.add_file(path, 0).map([&] { return reader.take(); });
}

}  // namespace ramify::sched
