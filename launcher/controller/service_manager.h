#pragma once

#include <span>
#include <string>

// Tells systemd how the controller is doing, by the datagrams of sd_notify(3).
namespace ramify::controller {

inline constexpr const char* notify_variable = "NOTIFY_SOCKET";

enum class ServiceState { ready, reloading };

// It does nothing unless `environment` names systemd's socket.
void notify_service_manager(std::span<const std::string> environment, ServiceState state);

}  // namespace ramify::controller
