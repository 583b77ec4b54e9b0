#pragma once

#include <string>

#include "launcher/cmd/timeline/model.h"

// Renders a timeline as a page of text or as SVG.
namespace ramify::cmd::timeline {

std::string draw_text(const TimelineModel& model);
// The document is self-contained.
std::string draw_svg(const TimelineModel& model);

}  // namespace ramify::cmd::timeline
