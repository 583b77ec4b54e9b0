#include "launcher/cmd/slurm/directives.h"

#include <gmock/gmock.h>

#include <string>

namespace ramify::cmd::slurm {
namespace {

std::string translated(Result<Translation> (*translate)(Words), std::string_view line) {
  const auto translation = translate(*shell_words(line));
  return translation ? join(translation->options, " ") : translation.error().message;
}

HetJobOptions options_in(const std::string& lines, bool ignores_pbs = false) {
  HetJobOptions job(sbatch_table);
  add_directives(job, "#!/bin/sh\n" + lines, "job", ignores_pbs);
  return job;
}

TEST(Directives, PbsOptionsBecomeThoseOfSbatch) {
  for (const auto& [line, options] : std::initializer_list<std::pair<const char*, const char*>>{
           {"-N run -q short@server -A lab", "--job-name=run --partition=short --account=lab"},
           {"-l nodes=2:ppn=3,walltime=1:00:00", "--nodes=2 --ntasks=6 --time=1:00:00"},
           {"-lnodes=n1:ppn=2+n2:ppn=1", "--nodes=2 --ntasks=3 --nodelist=n1,n2"},
           {"-l select=2:ncpus=8:mpiprocs=4:mem=2gb",
            "--nodes=2 --mincpus=8 --ntasks-per-node=4 --mem=2gb --cpus-per-task=2"},
           {"-o login:/logs/ -e err -j oe -V", "--output=/logs/%x.o%j --error=err"},
           {"-J 1-9:2 -h -r n", "--array=1-9:2 --hold --no-requeue"},
           {"-W depend=afterok:7 -v A=1,B", "--dependency=afterok:7 --export=ALL,A=1,B"},
           {"-l walltime=1:02:00:00,mem=4gb,pmem=1gb", "--time=1-02:00:00 --mem=4gb"},
           {"-a 203001311800", "--begin=2030-01-31T18:00"},
           {"-X", "the #PBS option -X is not known"},
           {"-N", "'-N' must be followed by a value"}})
    EXPECT_EQ(translated(translate_pbs, line), options);
}

TEST(Directives, LsfOptionsBecomeThoseOfSbatch) {
  EXPECT_EQ(translated(translate_bsub, "-n 2,4 -W 1:30 -J 'a[1-3]%2' -oo %J.%I -R span[ptile=2]"),
            "--ntasks=4 --time=1:30:00 --job-name=a --array=[1-3]%2 --output=%A.%a "
            "--ntasks-per-node=2");
  EXPECT_EQ(translated(translate_bsub, "-R 'rusage[mem=4] span[hosts=1]'"), "--nodes=1");
}

TEST(Directives, SbatchLinesOverrideTheOthers) {
  HetJobOptions job = options_in("#SBATCH -J own\n#PBS -N other -l nodes=2\n#PBS -X\n");
  EXPECT_EQ(job.first().text("job-name"), "own");
  EXPECT_EQ(job.first().text("nodes"), "2");
  EXPECT_FALSE(job.first().error());
  EXPECT_THAT(job.first().warnings(), testing::ElementsAre(testing::StartsWith("job:4: the #PBS")));
}

TEST(Directives, PbsLinesCanBeIgnored) {
  EXPECT_TRUE(options_in("#PBS -X\n").first().error());
  EXPECT_FALSE(options_in("#PBS -X\n", true).first().error());
  EXPECT_FALSE(options_in("#PBS -N a\n#SBATCH --ignore-pbs\n").first().has("job-name"));
}

}  // namespace
}  // namespace ramify::cmd::slurm
