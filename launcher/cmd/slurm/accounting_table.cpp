#include "launcher/cmd/slurm/accounting_table.h"

#include <fmt/format.h>

#include <algorithm>
#include <iterator>

namespace ramify::cmd::slurm {
namespace {

constexpr int max_field_width = 4096;

// Slurm prints the delimiter as it is, and so shifts the columns that follow.
std::string without_delimiter(std::string text, const std::string& delimiter) {
  const char substitute = delimiter.find('_') == npos ? '_' : '?';
  for (std::size_t at = 0; !delimiter.empty() && (at = text.find(delimiter, at)) != npos;) {
    std::fill_n(&text[at], delimiter.size(), substitute);
    at += delimiter.size();
  }
  return text;
}

std::string shorten_value(std::string value, std::size_t width, Content content) {
  if (width == 0 || value.size() <= width || content == Content::number) return value;
  if (content == Content::timestamp) return std::string(width, '#');
  const auto continues_character = [](unsigned char byte) { return (byte & 0xc0) == 0x80; };
  std::size_t end = width - 1;
  while (end > 0 && continues_character(value[end])) --end;
  return value.substr(0, end) + '+';
}

}  // namespace

TableStyle read_table_style(const AccountingOptions& options) {
  TableStyle style{.has_heading = !options.has("noheader")};
  if (options.has("parsable") || options.has("parsable2"))
    style.delimiter = options.text_or("delimiter", "|");
  style.ends_with_delimiter = !options.has("parsable2");
  return style;
}

Strings items_of(const AccountingOptions& options, AccountingOption option) {
  Strings items;
  for (const auto& occurrence : options.all(option)) {
    if (occurrence.is_inherited && options.is_explicit(option)) continue;
    for (const std::string_view item : words(occurrence.values.front(), ",")) {
      if (!trim(item).empty()) items.emplace_back(trim(item));
    }
  }
  return items;
}

bool is_wanted(const Strings& wanted, std::string_view name) {
  return wanted.empty() || std::ranges::count(wanted, lowercase(name), lowercase) > 0;
}

std::optional<std::size_t> find_by_prefix(std::string_view name,
                                          std::span<const std::string_view> entries) {
  const std::string wanted = lowercase(name);
  std::optional<std::size_t> first;
  for (std::size_t i = 0; i < entries.size() && !wanted.empty(); ++i) {
    for (const std::string_view each : words(entries[i])) {
      if (lowercase(each) == wanted) return i;
      if (!first && lowercase(each).starts_with(wanted)) first = i;
    }
  }
  return first;
}

std::optional<int> requested_width(std::string_view item) {
  const std::size_t mark = item.find('%');
  if (mark == npos) return std::nullopt;
  const long width = std::strtol(std::string(item.substr(mark + 1)).c_str(), nullptr, 10);
  return static_cast<int>(std::clamp<long>(width, -max_field_width, max_field_width));
}

// The message opens with Slurm's words, since tools that try out fields look for them.
Error unknown_field(std::string_view name, std::span<const std::string_view> entries) {
  std::vector<std::string_view> names;
  for (const std::string_view entry : entries)
    std::ranges::copy(words(entry), std::back_inserter(names));
  const auto meant = suggest_spelling(name, names);
  return {fmt::format("Invalid field requested: {}. {}", quote(name),
                      meant ? fmt::format("Did you mean {}?", *meant) : "See 'man ramify-sacct'")};
}

std::string draw_names(std::span<const std::string_view> names) {
  constexpr std::size_t per_line = 4;
  std::string text;
  for (std::size_t i = 1; i <= names.size(); ++i)
    text +=
        fmt::format("{:19}{}", names[i - 1], i % per_line == 0 || i == names.size() ? '\n' : ' ');
  return text;
}

std::string draw_heading(std::string_view heading, int width, const TableStyle& style) {
  if (!style.delimiter && width != 0) heading = heading.substr(0, std::abs(width));
  return draw_cell(std::string(heading), width, Content::word, style);
}

std::string draw_cell(std::string value, int width, Content content, const TableStyle& style) {
  if (content == Content::user_text)
    value = without_delimiter(printable(value), style.delimiter.value_or(""));
  if (style.delimiter) return value + *style.delimiter;
  const std::size_t size = std::abs(width);
  value = shorten_value(std::move(value), size, content);
  const std::string padding(size - std::min(size, value.size()), ' ');
  return (width < 0 ? value + padding : padding + value) + ' ';
}

void end_line(std::string& table, const TableStyle& style) {
  if (style.delimiter && !style.ends_with_delimiter && table.ends_with(*style.delimiter))
    table.resize(table.size() - style.delimiter->size());
  table += '\n';
}

}  // namespace ramify::cmd::slurm
