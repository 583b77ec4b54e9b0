#pragma once

#include <string>

#include "launcher/cmd/timeline/model.h"

namespace ramify::cmd::timeline {

std::string draw_text(const TimelineModel& model);
// A document that refers to nothing outside itself.
std::string draw_svg(const TimelineModel& model);

}  // namespace ramify::cmd::timeline
