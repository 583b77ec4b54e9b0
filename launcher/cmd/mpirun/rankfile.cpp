#include "launcher/cmd/mpirun/rankfile.h"

#include <algorithm>
#include <map>

#include "launcher/cmd/mpirun/bind_to.h"
#include "launcher/spec/hostfile.h"

namespace ramify::cmd::mpirun {
namespace {

constexpr std::string_view rank_line_advice = "write a line as 'rank 0=HOST slot=0-3'";

Status check_one_host(const std::string& name) {
  spec::HostTable table;
  table.allow_other_source();
  if (Status added = table.add_list(name); !added) return added;
  using Kind = spec::HostTable::Mention::Kind;
  const Kind kind = table.mentions().front().kind;
  if (table.mentions().size() == 1 && kind != Kind::empty && kind != Kind::excluded) return {};
  return fail("{} is not one host", quote(name));
}

// `fields` follow the host: each key, and then its value.
Status read_rank_keys(std::span<const std::string_view> fields, bool counts_threads,
                      RankLine& line) {
  for (; fields.size() >= 2; fields = fields.subspan(2)) {
    const std::string key = lowercase(fields[0]);
    if (key.starts_with("user")) {
      line.host = fmt::format("{}@{}", fields[1], line.host);
      continue;
    }
    if (!key.starts_with("slot") || line.cores) break;
    auto cores = parse_slot_list(fields[1], counts_threads);
    if (!cores) return fail(cores.error());
    line.cores = std::move(*cores);
  }
  if (!fields.empty()) return fail("{}", rank_line_advice);
  return check_one_host(line.host);
}

}  // namespace

Result<std::vector<RankLine>> parse_rankfile(std::string_view text, std::string_view name,
                                             bool counts_threads) {
  std::map<std::uint32_t, RankLine> by_rank;
  const Status read = spec::for_each_host_line(text, name, [&](std::string_view line) -> Status {
    const auto fields = words(line, " =");
    const bool has_host =
        fields.size() >= 3 && lowercase(fields[0]) == "rank" && line.find('=') != npos;
    const auto rank = has_host ? parse_number<std::uint32_t>(fields[1]) : std::nullopt;
    if (!rank) return fail("{}", rank_line_advice);
    const auto [entry, is_new] = by_rank.try_emplace(*rank, RankLine{std::string(fields[2])});
    if (!is_new) return fail("rank {} has a line already", *rank);
    return read_rank_keys(std::span(fields).subspan(3), counts_threads, entry->second);
  });
  if (!read) return fail(read.error());

  std::vector<RankLine> lines;
  for (auto& [rank, line] : by_rank) {
    if (rank != lines.size()) break;
    lines.push_back(std::move(line));
  }
  if (lines.size() < std::max<std::size_t>(by_rank.size(), 1))
    return fail("{} has no line for rank {}", name, lines.size());
  return lines;
}

Result<std::vector<RankLine>> parse_sequence_file(std::string_view text, std::string_view name,
                                                  bool counts_threads) {
  std::vector<RankLine> lines;
  const Status read = spec::for_each_host_line(text, name, [&](std::string_view line) -> Status {
    auto fields = words(line);
    RankLine& own = lines.emplace_back(RankLine{std::string(fields.front())});
    // The file may be a hostfile too, whose slots mean nothing here.
    std::erase_if(fields, [](std::string_view field) { return field.find("slots=") != npos; });
    if (fields.size() > 2 || line.find('=') < line.find(' '))
      return fail("write a line as 'HOST' or 'HOST 0-3'");
    if (fields.size() == 2) {
      auto cores = parse_slot_list(fields[1], counts_threads);
      if (!cores) return fail(cores.error());
      own.cores = std::move(*cores);
    }
    return check_one_host(own.host);
  });
  if (!read) return fail(read.error());
  if (lines.empty()) return fail("{}: the file names no host", name);
  return lines;
}

Result<std::vector<Layout::Block>> parse_rankmap(std::string_view text, std::size_t hosts) {
  if (text.starts_with("(vector,") && text.ends_with(')')) text = text.substr(8, text.size() - 9);
  std::vector<Layout::Block> blocks;
  while (!text.empty()) {
    const bool is_block = text.starts_with('(');
    const std::size_t end = std::min(text.find(is_block ? ')' : ','), text.size());
    Counts numbers;
    for (const std::string_view field : split(text.substr(0, end).substr(is_block ? 1 : 0), ','))
      numbers.push_back(parse_number<std::uint32_t>(trim(field)).value_or(max_ranks));
    if (!is_block) numbers.insert(numbers.end(), {1, 1});
    if (numbers.size() != 3 || std::ranges::max(numbers) >= max_ranks || numbers[1] == 0 ||
        numbers[2] == 0)
      return fail("write it as 0,0,1,1, or as (FIRST HOST,HOSTS,RANKS ON EACH)");
    if (numbers[0] + numbers[1] > hosts) {
      return fail("it counts the hosts from 0 to {}, but there are only {}",
                  numbers[0] + numbers[1] - 1, hosts);
    }
    if (blocks.size() + numbers[1] > max_ranks) return fail("it names over {} ranks", max_ranks);
    for (std::uint32_t i = 0; i < numbers[1]; ++i) blocks.push_back({numbers[0] + i, numbers[2]});
    text.remove_prefix(std::min(text.find_first_not_of("),", end), text.size()));
  }
  if (blocks.empty()) return fail("it names no host");
  return blocks;
}

}  // namespace ramify::cmd::mpirun
