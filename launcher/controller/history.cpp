#include "launcher/controller/history.h"

#include <algorithm>
#include <limits>
#include <set>
#include <string_view>
#include <utility>
#include <vector>

#include "base/text.h"

namespace ramify::controller {
namespace {

using proto::HistoryFilter;

std::string partitions_text(const proto::Job& job) {
  std::string text = job.partition();
  for (const auto& each : job.request().components()) text += fmt::format(",{}", each.partition());
  return text;
}

std::string hosts_text(const proto::Job& job) {
  std::vector<std::string_view> names;
  for (const NodeAllocation& node : job.nodes()) names.emplace_back(node.name());
  return join(names, ",");
}

// A column of `history` that holds a text, or several with commas between them.
struct Attribute {
  std::string_view column;
  std::string (*text_of)(const proto::Job&);
  const google::protobuf::RepeatedPtrField<std::string>& (HistoryFilter::*wanted)() const;
};

// The positions are stored in `block_values`, and are in the order of the columns.
constexpr std::size_t state_attribute = 0, account_attribute = 2, qos_attribute = 3;
const std::array<Attribute, attribute_count> history_attributes{{
    {"state", client::state_of_run, &HistoryFilter::states},
    {"name", [](const proto::Job& job) { return job.name(); }, &HistoryFilter::names},
    {"account", [](const proto::Job& job) { return job.metadata().account(); },
     &HistoryFilter::accounts},
    {"qos", [](const proto::Job& job) { return job.metadata().qos(); }, &HistoryFilter::qos},
    {"wckey", [](const proto::Job& job) { return job.metadata().wckey(); }, &HistoryFilter::wckeys},
    {"user", client::user_of, &HistoryFilter::users},
    {"partitions", partitions_text, &HistoryFilter::partitions},
    {"hosts", hosts_text, &HistoryFilter::hosts},
}};

constexpr std::size_t work_of_lookup = 8;  // Reading the next row counts as 1.
constexpr std::int64_t no_bound = std::numeric_limits<std::int64_t>::max();

// This is tested in `history` and in `block_sizes`. The size and the features of a job with
// components are those of each component, so the command has to test them.
constexpr std::string_view size_condition =
    "(has_components OR nodes BETWEEN ?1 AND ?2 AND cpus BETWEEN ?3 AND ?4 AND "
    "(length(?5) = 0 OR instr(features, ?5))) AND time_limit BETWEEN ?6 AND ?7";

std::int64_t upper_bound_of(const HistoryFilter::Bounds& bounds) {
  return bounds.has_max() ? bounds.max() : no_bound;
}

// The other values follow those of size_condition, and so begin at ?8.
template <class... Values>
SqlConnection::Rows query_with_size(SqlConnection& sql, std::string_view query,
                                    const HistoryFilter& filter, const Values&... values) {
  return sql.query(query, filter.nodes().min(), upper_bound_of(filter.nodes()), filter.cpus().min(),
                   upper_bound_of(filter.cpus()), lowercase(filter.feature()),
                   filter.time_limit_ms().min(), upper_bound_of(filter.time_limit_ms()), values...);
}

std::int64_t first_id_of_block(std::int64_t block) { return block * ids_per_block; }

}  // namespace

void HistoryWriter::add_job(const proto::Job& job) {
  add_row(job, last_run);
  sql_.execute(
      "INSERT INTO submissions VALUES (?1, ?2, ?3) "
      "ON CONFLICT (id) DO UPDATE SET last_ended = max(last_ended, ?3)",
      submission_ids_of(job).first, submission_ids_of(job).end, job.ended());
}

void HistoryWriter::add_earlier_run(const proto::Job& run) { add_row(run, run.restarts()); }

void HistoryWriter::add_row(const proto::Job& job, std::int64_t run) {
  Attributes texts;
  for (std::size_t i = 0; i < attribute_count; ++i) texts[i] = history_attributes[i].text_of(job);
  std::int64_t cpus = 0;
  for (const NodeAllocation& node : job.nodes()) cpus += client::cpus_of(node);
  const auto limit = static_cast<std::int64_t>(job.time_limit_ms());
  const Size size{!job.request().components().empty(), job.nodes_size(), cpus,
                  limit > 0 ? limit : no_bound, lowercase(job.request().constraint())};
  const auto insert = [&](const auto&... columns) {
    sql_.execute(
        "REPLACE INTO history VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?)",
        job.id(), run, ids_of(job).end, job.submitted(), job.ended(), columns..., texts[0],
        texts[1], texts[2], texts[3], texts[4], texts[5], texts[6], texts[7]);
  };
  std::apply(insert, size);
  summarize(job.id(), job.submitted(), job.ended(), texts, size);
}

// A block's summary may go on naming what was removed. That only makes a search read the block.
void HistoryWriter::remove_jobs(Range ids) {
  sql_.execute("DELETE FROM history WHERE job >= ? AND job < ? AND run = ?", ids.first, ids.end,
               last_run);
}

void HistoryWriter::remove_earlier_run(const proto::Job& run) {
  sql_.execute("DELETE FROM history WHERE job = ? AND run = ?", run.id(), run.restarts());
}

void HistoryWriter::forget(const RangeSet<JobId>& jobs) {
  std::set<std::uint32_t> blocks;
  for (const auto [first, end] : jobs.ranges()) {
    sql_.execute("DELETE FROM history WHERE job >= ? AND job < ?", first, end);
    sql_.execute(
        "DELETE FROM submissions WHERE id < ?2 AND end_id > ?1 AND end_id <= ?2 AND "
        "id >= ifnull((SELECT max(id) FROM submissions WHERE id <= ?1), 0)",
        first, end);
    for (auto rows = sql_.query("SELECT block FROM blocks WHERE block BETWEEN ? AND ?",
                                first / ids_per_block, (end - 1) / ids_per_block);
         rows.next();)
      blocks.insert(rows.id(0));
  }
  for (const std::uint32_t block : blocks) summarize_anew(block);
}

void HistoryWriter::summarize_anew(std::uint32_t block) {
  for (const std::string_view table : {"blocks", "block_values", "block_sizes"})
    sql_.execute(fmt::format("DELETE FROM {} WHERE block = ?", table), block);
  auto rows = sql_.query(
      "SELECT job, submitted, ended, has_components, nodes, cpus, time_limit, features, state, "
      "name, account, qos, wckey, user, partitions, hosts FROM history WHERE job >= ? AND job < ?",
      first_id_of_block(block), first_id_of_block(block + 1));
  while (rows.next()) {
    const Size size{rows.number(3) != 0, rows.number(4), rows.number(5), rows.number(6),
                    rows.bytes(7)};
    Attributes texts;
    for (int column = 8; std::string & text : texts) text = rows.bytes(column++);
    summarize(rows.id(0), rows.number(1), rows.number(2), texts, size);
  }
}

void HistoryWriter::summarize(std::uint32_t id, std::int64_t submitted, std::int64_t ended,
                              const Attributes& texts, const Size& size) {
  if (summary_ && summary_->block != id / ids_per_block) flush();
  if (!summary_) summary_ = Summary{id / ids_per_block, submitted, ended};
  summary_->first_submitted = std::min(summary_->first_submitted, submitted);
  summary_->last_ended = std::max(summary_->last_ended, ended);
  summary_->sizes.insert(size);
  for (std::size_t i = 0; i < attribute_count; ++i) {
    if (summary_->values[i].contains(texts[i])) continue;
    for (const std::string_view value : split(texts[i], ',')) summary_->values[i].emplace(value);
  }
}

void HistoryWriter::flush() {
  if (!summary_) return;
  const Summary summary = *std::exchange(summary_, std::nullopt);
  sql_.execute(
      "INSERT INTO blocks VALUES (?1, ?2, ?3) ON CONFLICT (block) DO UPDATE SET "
      "first_submitted = min(first_submitted, ?2), last_ended = max(last_ended, ?3)",
      summary.block, summary.first_submitted, summary.last_ended);
  for (const auto& [has_components, nodes, cpus, time_limit, features] : summary.sizes) {
    sql_.execute("INSERT OR IGNORE INTO block_sizes VALUES (?, ?, ?, ?, ?, ?)", summary.block,
                 has_components, nodes, cpus, time_limit, features);
  }
  for (std::size_t i = 0; i < attribute_count; ++i) {
    for (const std::string& value : summary.values[i]) {
      sql_.execute("INSERT OR IGNORE INTO block_values VALUES (?, ?, CAST(? AS TEXT))",
                   summary.block, i, value);
    }
  }
}

// The sets of wanted texts are the parameters from ?8 to ?15.
HistorySearch::HistorySearch(SqlConnection& sql, HistoryFilter filter)
    : sql_(sql),
      filter_(std::move(filter)),
      query_(fmt::format("SELECT job, end_id FROM history WHERE job >= ?16 AND job < ?17 AND "
                         "ended >= ?18 AND submitted <= ?19 AND {}",
                         size_condition)),
      size_query_(
          fmt::format("SELECT 1 FROM block_sizes WHERE block = ?8 AND {}", size_condition)) {
  for (std::size_t i = 0; i < attribute_count; ++i) {
    const Attribute& attribute = history_attributes[i];
    for (const std::string& text : (filter_.*attribute.wanted)())
      wanted_[i].insert(lowercase(text));
    if (!wanted_[i].empty())
      query_ += fmt::format(" AND has_any(?{}, {})", i + 8, attribute.column);
  }
}

HistorySearch::Found HistorySearch::search(Range ids) {
  // A row of many tasks belongs to the block of its first, so it is searched by itself.
  const std::uint32_t row = row_at_or_before(sql_, ids.first);
  const std::int64_t row_end =
      sql_.query("SELECT max(end_id) FROM history WHERE job = ?", row).only_number();
  if (row == ids.first || row_end <= ids.first) return search_block(ids);
  Found found = search_block({row, row + 1});
  found.end = static_cast<std::uint32_t>(row_end);
  return found;
}

HistorySearch::Found HistorySearch::search_block(Range ids) {
  const std::int64_t since = filter_.times().min();
  const std::int64_t until = upper_bound_of(filter_.times());
  auto blocks = sql_.query(
      "SELECT block FROM blocks WHERE block BETWEEN ? AND ? AND last_ended >= ? AND "
      "first_submitted <= ? ORDER BY block",
      ids.first / ids_per_block, (ids.end - 1) / ids_per_block, since, until);
  Found found{.end = ids.end, .work = 4 * work_of_lookup};
  if (!blocks.next()) return found;

  const std::uint32_t block = blocks.id(0);
  const std::int64_t first = std::max<std::int64_t>(ids.first, first_id_of_block(block));
  const std::int64_t end = std::min<std::int64_t>(ids.end, first_id_of_block(block + 1));
  found.end = static_cast<std::uint32_t>(end);
  if (!has_wanted_values(block, found.work) ||
      !query_with_size(sql_, size_query_, filter_, block).next())
    return found;
  found.work += end - first;
  auto rows =
      query_with_size(sql_, query_, filter_, wanted_[0], wanted_[1], wanted_[2], wanted_[3],
                      wanted_[4], wanted_[5], wanted_[6], wanted_[7], first, end, since, until);
  while (rows.next()) found.jobs.insert(Range{rows.id(0), rows.id(1)});
  return found;
}

bool HistorySearch::has_wanted_values(std::uint32_t block, std::size_t& work) {
  for (std::size_t i = 0; i < attribute_count; ++i) {
    const auto occurs = [&](const std::string& value) {
      work += work_of_lookup;
      return sql_
          .query(
              "SELECT 1 FROM block_values WHERE block = ? AND attribute = ? AND value = "
              "CAST(? AS TEXT)",
              block, i, value)
          .next();
    };
    // It is quicker to read the block than to look up a long list.
    const bool is_worthwhile =
        !wanted_[i].empty() && wanted_[i].size() * work_of_lookup < ids_per_block;
    if (is_worthwhile && std::ranges::none_of(wanted_[i], occurs)) return false;
  }
  return true;
}

bool HistorySearch::may_match(const proto::Job& job) const {
  for (std::size_t i = state_attribute + 1; i < attribute_count; ++i) {
    if (!wanted_[i].empty() && !has_any(wanted_[i], history_attributes[i].text_of(job)))
      return false;
  }
  return true;
}

std::uint32_t row_at_or_before(SqlConnection& sql, std::uint32_t id) {
  return static_cast<std::uint32_t>(
      sql.query("SELECT max(id) FROM jobs WHERE id <= ?", id).only_number());
}

RangeSet<JobId> stored_failures(SqlConnection& sql, Range ids) {
  RangeSet<JobId> failed;
  auto rows = sql.query(
      "SELECT job, end_id FROM history WHERE job >= ? AND job < ? AND run = ? AND state != ?",
      row_at_or_before(sql, ids.first), ids.end, last_run, std::string("completed"));
  while (rows.next())
    failed.insert(Range{std::max(rows.id(0), ids.first), std::min(rows.id(1), ids.end)});
  return failed;
}

void add_stored_accounts(SqlConnection& sql, TextSet& accounts, TextSet& qos) {
  for (const auto& [attribute, values] :
       {std::pair(account_attribute, &accounts), std::pair(qos_attribute, &qos)}) {
    auto rows = sql.query(
        "SELECT DISTINCT value FROM blocks CROSS JOIN block_values USING (block) "
        "WHERE attribute = ?",
        attribute);
    while (rows.next()) values->emplace(rows.bytes(0));
  }
}

}  // namespace ramify::controller
