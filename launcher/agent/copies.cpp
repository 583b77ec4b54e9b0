#include "launcher/agent/copies.h"

#include <utility>

#include "base/environment.h"
#include "base/text.h"
#include "launcher/overlay/copy_block.h"

namespace ramify::agent {

// The launcher has refused values that are wrong.
cache::Settings cache_settings(const HostPlan& plan) {
  const auto value = [&](const char* name) {
    return find_variable(plan.launch.environment(), name).value_or("");
  };
  return cache::Settings::parse(value(cache::directory_variable), value(cache::limit_variable))
      .value_or(cache::Settings());
}

Copies::Copies(EventLoop& loop, const HostPlan& plan, const Reporter& reporter,
               std::filesystem::path step_directory, OnPlaced on_placed)
    : plan_(plan),
      reporter_(reporter),
      step_directory_(std::move(step_directory)),
      on_placed_(std::move(on_placed)),
      receiver_(std::make_shared<cache::Receiver>(
          std::vector(plan.options().copies().begin(), plan.options().copies().end()),
          cache_settings(plan),
          cache::WorkFolder::Owner{plan.launch.job_id(), number(plan.world.first_host),
                                   plan.host_name()})),
      worker_(loop) {
  run([this, receiver = receiver_] {
    return [this, missing = receiver->find_missing()] { on_checked(missing); };
  });
}

void Copies::on_checked(const Result<std::vector<std::uint32_t>>& missing) {
  if (!missing) on_failed(missing.error());
  for (const std::uint32_t index : missing.value_or(std::vector<std::uint32_t>())) {
    proto::AgentReport report;
    report.mutable_needs_copy()->set_first_host(number(plan_.world.first_host));
    report.mutable_needs_copy()->set_index(index);
    reporter_.overlay().report(report);
  }
  reporter_.overlay().reach(overlay::SubtreeState::linked);
}

void Copies::on_block(const tree::net::CreditedMessage& block) {
  const auto decoded = overlay::CopyBlock::decode(block.bytes.view());
  if (state_ != State::receiving || !decoded || decoded->first_host != plan_.world.first_host)
    return;
  waiting_.push_back(block);
  continue_work();
}

void Copies::remove(Callback done) {
  state_ = State::removing;
  on_removed_ = std::move(done);
  continue_work();
}

void Copies::continue_work() {
  if (state_ != State::receiving) waiting_.clear();
  if (is_busy_ || state_ == State::idle) return;
  if (state_ == State::removing) {
    state_ = State::idle;
    run([this, receiver = receiver_] {
      return [this, kept = receiver->remove()] {
        if (kept) reporter_.note("the ranks have left files in " + quote(kept->native()));
        on_removed_();
      };
    });
  } else if (receiver_->has_all()) {
    place();
  } else if (!waiting_.empty()) {
    write_blocks();
  }
}

void Copies::write_blocks() {
  being_written_ = std::exchange(waiting_, {});
  std::vector<Bytes> blocks;
  blocks.reserve(being_written_.size());
  for (const tree::net::CreditedMessage& block : being_written_) blocks.push_back(block.bytes);
  run([this, receiver = receiver_, blocks = std::move(blocks)] {
    Status written;
    for (const Bytes& bytes : blocks) {
      const auto block = overlay::CopyBlock::decode(bytes.view()).value();
      if (written) written = receiver->receive(block.index, block.bytes);
    }
    return [this, written] {
      being_written_.clear();
      if (!written) on_failed(written.error());
    };
  });
}

void Copies::place() {
  state_ = State::idle;
  run([this, receiver = receiver_, directory = step_directory_] {
    return [this, placed = receiver->place(directory)] {
      placed ? on_placed_(*placed) : on_failed(placed.error());
    };
  });
}

void Copies::on_failed(const Error& error) {
  if (state_ == State::receiving) state_ = State::idle;
  proto::Failure failure;
  error.code == cache::Receiver::target_exists ? failure.set_target_exists(error.message)
                                               : failure.set_copy_failed(error.message);
  reporter_.fail(plan_.world.in_step(plan_.world.local_ranks.front()), std::move(failure));
}

void Copies::run(os::WorkerThread::Work work) {
  is_busy_ = true;
  worker_.run([this, work = std::move(work)] {
    return [this, then = work()] {
      then();
      is_busy_ = false;
      continue_work();
    };
  });
}

}  // namespace ramify::agent
