#include "pmi/wire/port_handshake.h"

#include <string>

#include "pmi/wire/commands.h"
#include "test/support.h"

namespace ramify::pmi::wire {
namespace {

TEST(PortHandshake, Pmi1GivesItsIdAtOnce) {
  PortHandshake handshake;
  EXPECT_EQ(handshake.receive("cmd=initack pmiid=1").value(), "");
  EXPECT_FALSE(handshake.id());
  EXPECT_EQ(handshake.receive("2\n").value(), "");
  EXPECT_EQ(handshake.id(), 12U);
  EXPECT_EQ(handshake.answered(), "");
  EXPECT_EQ(handshake.unanswered(), "cmd=initack pmiid=12\n");
}

TEST(PortHandshake, Pmi2GivesItsIdAfterAReply) {
  const std::string init = "cmd=init pmi_version=2 pmi_subversion=0\n";
  PortHandshake handshake;
  EXPECT_EQ(handshake.receive(init).value(), v2::init_reply);
  EXPECT_EQ(handshake.receive("23    cmd=fullinit;").value(), "");
  EXPECT_FALSE(handshake.id());
  EXPECT_EQ(handshake.receive("pmirank=7;").value(), "");
  EXPECT_EQ(handshake.id(), 7U);
  EXPECT_EQ(handshake.answered(), init);
  EXPECT_EQ(handshake.unanswered(), "23    cmd=fullinit;pmirank=7;");
}

TEST(PortHandshake, RefusesAClientThatGivesNoId) {
  for (const char* opening : {"cmd=init pmi_version=1\n", "cmd=initack pmiid=-1\n", "\n",
                              "cmd=init pmi_version=2\n13    cmd=fullinit;"})
    EXPECT_THAT(error_of(PortHandshake().receive(opening)), HasSubstr("does not give its PMI_ID"));
  EXPECT_THAT(error_of(PortHandshake().receive(std::string(max_request_size + 1, 'x'))),
              HasSubstr("over 65536 bytes"));
}

}  // namespace
}  // namespace ramify::pmi::wire
