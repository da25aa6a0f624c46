// Clocks one Verilated core, and plays its bus master and its DMAs. simulation.py is the other side.
// The build defines INPUTS and OUTPUTS: lists of PORT(name).
#include <cstdint>
#include <cstring>
#include <random>

#include "Vcore.h"

namespace {

constexpr int BEAT_BYTES = 16;
constexpr int BUS_PATIENCE = 16;

struct Channel {
    uint8_t* memory;
    int64_t capacity, moved;  // in beats
    int64_t active;
    int64_t overflowed;  // the buffer filled before TLAST
    int64_t violated;    // the core changed or withdrew a beat that it had offered
    int64_t offered;     // a beat is on the wires, not yet taken
    uint8_t offered_beat[BEAT_BYTES];
    int64_t offered_last;
};

struct Simulation {
    VerilatedContext context;
    Vcore core{&context};
    Channel* channels;
    int count;
    std::minstd_rand random;
    double stalls = 0;
    bool moved = false;

    bool stalled() { return stalls > 0 && random() < stalls * random.max(); }

    void offer(Channel& channel, void* data, CData& valid, CData& last) {
        valid = channel.active && (channel.offered || !stalled());
        if (valid) {
            std::memcpy(data, channel.memory + channel.moved * BEAT_BYTES, BEAT_BYTES);
            last = channel.moved + 1 == channel.capacity;
        } else {  // so that a core which ignores TVALID goes wrong
            std::memset(data, 0xA5, BEAT_BYTES);
            last = 1;
        }
    }

    void give(Channel& channel, bool valid, bool ready) {
        channel.offered = valid && !ready;
        if (valid && ready) {
            channel.active = ++channel.moved < channel.capacity;
            moved = true;
        }
    }

    void take(Channel& channel, const void* data, bool valid, bool ready, bool last) {
        if (channel.offered && (!valid || last != channel.offered_last ||
                                std::memcmp(data, channel.offered_beat, BEAT_BYTES)))
            channel.violated = 1;
        channel.offered = valid && !ready;
        channel.offered_last = last;
        std::memcpy(channel.offered_beat, data, BEAT_BYTES);
        if (valid && ready) {
            std::memcpy(channel.memory + channel.moved++ * BEAT_BYTES, data, BEAT_BYTES);
            channel.overflowed = !last && channel.moved == channel.capacity;
            channel.active = !last && !channel.overflowed;
            moved = true;
        }
    }

    void tick() {
        Channel* channel = channels;
#define PORT(p) offer(*channel++, core.p##_tdata.data(), core.p##_tvalid, core.p##_tlast);
        INPUTS
#undef PORT
#define PORT(p) core.p##_tready = channel++->active && !stalled();
        OUTPUTS
#undef PORT
        core.aclk = 0;
        core.eval();
        channel = channels;
#define PORT(p) give(*channel++, core.p##_tvalid, core.p##_tready);
        INPUTS
#undef PORT
#define PORT(p) \
    take(*channel++, core.p##_tdata.data(), core.p##_tvalid, core.p##_tready, core.p##_tlast);
        OUTPUTS
#undef PORT
        core.aclk = 1;
        core.eval();
    }

    // Clocks until a cycle in which `flag` was high has ended.
    bool await(const CData& flag) {
        for (int cycle = 0; cycle < BUS_PATIENCE; ++cycle) {
            const bool high = flag;
            tick();
            if (high) return true;
        }
        return false;
    }

    bool active() const {
        for (int index = 0; index < count; ++index)
            if (channels[index].active) return true;
        return false;
    }
};

}  // namespace

extern "C" {

Simulation* create(Channel* channels, int count) {
    auto* simulation = new Simulation;
    simulation->channels = channels;
    simulation->count = count;
    return simulation;
}

void destroy(Simulation* simulation) { delete simulation; }

void set_stalls(Simulation* simulation, double share, int seed) {
    simulation->stalls = share;
    simulation->random.seed(seed + 1);
}

void pull_reset(Simulation* simulation) {
    simulation->core.aresetn = 0;
    for (int cycle = 0; cycle < 16; ++cycle) simulation->tick();
    simulation->core.aresetn = 1;
    simulation->tick();
}

bool write_register(Simulation* simulation, uint32_t offset, uint32_t value) {
    Vcore& core = simulation->core;
    core.s_axi_awaddr = offset;
    core.s_axi_wdata = value;
    core.s_axi_awvalid = core.s_axi_wvalid = 1;
    const bool taken = simulation->await(core.s_axi_awready);
    core.s_axi_awvalid = core.s_axi_wvalid = 0;
    simulation->tick();  // the response must wait for us
    core.s_axi_bready = 1;
    const bool answered = simulation->await(core.s_axi_bvalid);
    core.s_axi_bready = 0;
    return taken && answered;
}

// Negative if the core does not answer.
int64_t read_register(Simulation* simulation, uint32_t offset) {
    Vcore& core = simulation->core;
    core.s_axi_araddr = offset;
    core.s_axi_arvalid = 1;
    const bool taken = simulation->await(core.s_axi_arready);
    core.s_axi_arvalid = core.s_axi_araddr = 0;
    simulation->tick();
    core.s_axi_rready = 1;
    const bool answered = simulation->await(core.s_axi_rvalid);
    core.s_axi_rready = 0;
    return taken && answered ? int64_t{core.s_axi_rdata} : -1;
}

// Returns whether every channel has finished.
bool run(Simulation* simulation, int64_t cycles, int64_t patience) {
    for (int64_t quiet = 0; cycles > 0 && quiet < patience && simulation->active(); --cycles) {
        simulation->moved = false;
        simulation->tick();
        quiet = simulation->moved ? 0 : quiet + 1;
    }
    return !simulation->active();
}
}
