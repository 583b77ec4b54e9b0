#pragma once

#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "launcher/controller/messages.pb.h"
#include "launcher/controller/responses.h"

namespace ramify::controller {

// Decides when reloads are checked and carried out, one at a time. It does no I/O.
//
// A reload replaces the process, so nothing that depends on the configuration is ever updated in
// place. The new executable first checks the file against the stored queue. No job starts
// meanwhile, so what it finds stays true.
class ReloadManager {
 public:
  struct Actions {
    // Calls on_checked() later, unless it is called again first.
    std::function<void(const proto::ReloadRequest&)> check;
    // Replaces the process soon, or calls on_checked() with the error.
    std::function<void(proto::ReloadState)> replace;
    std::function<void(const std::string&)> log;
  };

  ReloadManager(ResponseQueue& responses, Actions actions)
      : responses_(responses), actions_(std::move(actions)) {}

  // SIGHUP has no client.
  void on_request(std::optional<ClientId> client, const RpcRequest& rpc);
  void on_disconnect(ClientId client);
  void on_checked(proto::ReloadResult result);
  // The caller has just tried to save. An `obstacle` says why no reload is possible now. Returns
  // whether a reload has been given up, after which jobs may start again.
  bool advance(const Status& obstacle);

  bool is_active() const { return stage_ != Stage::idle; }
  bool is_replacing() const { return stage_ == Stage::replacing; }

 private:
  enum class Stage { idle, checking, checked, replacing };
  struct Request {
    std::optional<ClientId> client;
    RpcRequest rpc;
  };

  void begin_check();
  void replace();
  void refuse(std::vector<Request> requests, const std::string& error);

  ResponseQueue& responses_;
  Actions actions_;
  Stage stage_ = Stage::idle;
  std::vector<Request> current_;
  // The file may have changed since the check began, so these need a reload of their own.
  std::vector<Request> waiting_;
  proto::ReloadResult result_;
};

}  // namespace ramify::controller
