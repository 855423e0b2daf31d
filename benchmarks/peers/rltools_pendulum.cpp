// RLtools' SAC on its own pendulum, with its default networks of 64 × 64 and batches of 100.
// After every 500 updates it prints the core-seconds of training so far, and the mean return.
#include <rl_tools/operations/cpu_mux.h>
#include <rl_tools/nn/optimizers/adam/instance/operations_generic.h>
#include <rl_tools/nn/operations_cpu_mux.h>
#include <rl_tools/nn/layers/sample_and_squash/operations_generic.h>
#include <rl_tools/rl/environments/pendulum/operations_cpu.h>
#include <rl_tools/nn_models/mlp/operations_generic.h>
#include <rl_tools/nn_models/sequential/operations_generic.h>
#include <rl_tools/nn/optimizers/adam/operations_generic.h>
#include <rl_tools/rl/algorithms/sac/loop/core/config.h>
#include <rl_tools/rl/loop/steps/evaluation/config.h>
#include <rl_tools/rl/algorithms/sac/loop/core/operations_generic.h>
#include <rl_tools/rl/loop/steps/evaluation/operations_generic.h>

#include <cstdio>
#include <cstdlib>
#include <ctime>

namespace rlt = rl_tools;
namespace sac = rlt::rl::algorithms::sac;
namespace evaluation = rlt::rl::loop::steps::evaluation;

using Device = rlt::devices::DEVICE_FACTORY<>;
using Index = Device::index_t;
using Numbers = rlt::numeric_types::Policy<float>;
using Pendulum =
    rlt::rl::environments::Pendulum<rlt::rl::environments::pendulum::Specification<float, Index>>;
constexpr Index UPDATES = 10000, INTERVAL = 500, EPISODES = 256;

struct Settings : sac::loop::core::DefaultParameters<Numbers, Index, Pendulum> {
    struct SAC_PARAMETERS : sac::DefaultParameters<Numbers, Index, Pendulum::ACTION_DIM> {
        static constexpr Index ACTOR_BATCH_SIZE = 100, CRITIC_BATCH_SIZE = 100;
    };
    static constexpr Index STEP_LIMIT = UPDATES + 1;
};
using Training =
    sac::loop::core::Config<Numbers, Index, Device::SPEC::RANDOM::ENGINE<>, Pendulum, Settings>;
using Loop = evaluation::Config<
    Training, evaluation::Parameters<Numbers, Index, Training, EPISODES, INTERVAL>>;

int main(int, char** arguments) {
    Device device;
    Loop::State<Loop> state;
    rlt::malloc(device, state);
    rlt::init(device, state, std::atoi(arguments[1]));
    std::clock_t spent = 0;
    for (Index checkpoint = 0; checkpoint <= UPDATES / INTERVAL; checkpoint++) {
        rlt::step(device, state);  // this step also evaluates, so it is not timed
        float earned = rlt::get(state.evaluation_results, 0, checkpoint).returns_mean;
        std::fprintf(stderr, "%f %f\n", double(spent) / CLOCKS_PER_SEC, earned);
        std::clock_t start = std::clock();
        while (state.step % INTERVAL != 0 && state.step < UPDATES) rlt::step(device, state);
        spent += std::clock() - start;
    }
}
