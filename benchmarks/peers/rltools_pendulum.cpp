// RLtools' SAC, or with -DON_POLICY its PPO, on its own pendulum, for -DRUN_LENGTH iterations.
// Both have its default networks of 64 × 64. SAC has batches of 100, as in RLtools' own benchmark.
// PPO has its defaults: 64 steps of 64 environments, and 10 epochs in batches of 512.
// At each checkpoint it prints the core-seconds of training so far, and the mean return.
#include <rl_tools/operations/cpu_mux.h>
#include <rl_tools/nn/optimizers/adam/instance/operations_generic.h>
#include <rl_tools/nn/operations_cpu_mux.h>
#include <rl_tools/nn/layers/sample_and_squash/operations_generic.h>
#include <rl_tools/nn/layers/standardize/operations_generic.h>
#include <rl_tools/rl/environments/pendulum/operations_cpu.h>
#include <rl_tools/nn_models/mlp/operations_generic.h>
#include <rl_tools/nn_models/mlp_unconditional_stddev/operations_generic.h>
#include <rl_tools/nn_models/sequential/operations_generic.h>
#include <rl_tools/nn/optimizers/adam/operations_generic.h>
#ifdef ON_POLICY
#include <rl_tools/rl/algorithms/ppo/loop/core/config.h>
#include <rl_tools/rl/algorithms/ppo/loop/core/operations_generic.h>
#else
#include <rl_tools/rl/algorithms/sac/loop/core/config.h>
#include <rl_tools/rl/algorithms/sac/loop/core/operations_generic.h>
#endif
#include <rl_tools/rl/loop/steps/evaluation/config.h>
#include <rl_tools/rl/loop/steps/evaluation/operations_generic.h>

#include <cstdio>
#include <cstdlib>
#include <ctime>

namespace rlt = rl_tools;
namespace evaluation = rlt::rl::loop::steps::evaluation;

using Device = rlt::devices::DEVICE_FACTORY<>;
using Index = Device::index_t;
using Numbers = rlt::numeric_types::Policy<float>;
using Pendulum =
    rlt::rl::environments::Pendulum<rlt::rl::environments::pendulum::Specification<float, Index>>;
constexpr Index CHECKPOINTS = 20, EPISODES = 256;
constexpr Index ITERATIONS = RUN_LENGTH, INTERVAL = ITERATIONS / CHECKPOINTS;
static_assert(INTERVAL > 1 && ITERATIONS % CHECKPOINTS == 0);

#ifdef ON_POLICY
namespace learner = rlt::rl::algorithms::ppo;
struct Settings : learner::loop::core::DefaultParameters<Numbers, Index, Pendulum> {
    static constexpr Index EPISODE_STEP_LIMIT = Pendulum::EPISODE_STEP_LIMIT;
    static constexpr Index STEP_LIMIT = ITERATIONS + 1;
};
#else
namespace learner = rlt::rl::algorithms::sac;
struct Settings : learner::loop::core::DefaultParameters<Numbers, Index, Pendulum> {
    struct SAC_PARAMETERS : learner::DefaultParameters<Numbers, Index, Pendulum::ACTION_DIM> {
        static constexpr Index ACTOR_BATCH_SIZE = 100, CRITIC_BATCH_SIZE = 100;
    };
    static constexpr Index STEP_LIMIT = ITERATIONS + 1;
};
#endif
using Random = Device::SPEC::RANDOM::ENGINE<>;
using Training = learner::loop::core::Config<Numbers, Index, Random, Pendulum, Settings>;
using Loop = evaluation::Config<
    Training, evaluation::Parameters<Numbers, Index, Training, EPISODES, INTERVAL>>;

int main(int, char** arguments) {
    Device device;
    Loop::State<Loop> state;
    rlt::malloc(device, state);
    rlt::init(device, state, std::atoi(arguments[1]));
    std::clock_t spent = 0;
    for (Index checkpoint = 0; checkpoint <= CHECKPOINTS; checkpoint++) {
        rlt::step(device, state);  // this step also evaluates, so it counts as one of the others
        float earned = rlt::get(state.evaluation_results, 0, checkpoint).returns_mean;
        double seconds = double(spent) / CLOCKS_PER_SEC * INTERVAL / (INTERVAL - 1);
        std::fprintf(stderr, "%f %f\n", seconds, earned);
        std::clock_t start = std::clock();
        while (state.step % INTERVAL != 0 && state.step < ITERATIONS) rlt::step(device, state);
        spent += std::clock() - start;
    }
}
