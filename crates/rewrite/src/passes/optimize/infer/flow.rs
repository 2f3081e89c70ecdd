//! The likeliest flow through a graph, given what was seen of it.
//!
//! An arc that carries a flow `f` is expected to be seen `exposure × f` times, by chance as in a Poisson process. The
//! likeliest flow therefore maximises the sum of `seen × ln f − exposure × f`, with as much leaving each node as comes
//! in. Every arc counts as seen a fraction of a time, which keeps its flow above 0 and decides where nothing else does.
//!
//! At the maximum each node has a price, and `f = seen / slack`, where the slack is the arc's exposure plus the rise in
//! price along it. Newton's method finds it. In each step an arc acts as a resistor of conductance `f / slack`, and the
//! prices are the voltages.
//!
//! Only the four basic operations are used, which round alike natively and in wasm.

use super::network::Network;

const STEPS: usize = 10;
/// A step may shrink a flow or a slack by this factor, and grow it by the square.
const MOST_CHANGE: f64 = 8.0;

#[derive(Clone, Copy, Default)]
pub(super) struct Sightings {
    pub seen: f64,
    pub exposure: f64,
    /// How far off the exposure may be, as a relative variance. No number of sightings weighs more than 1 / `doubt`.
    pub doubt: f64,
}

#[derive(Clone, Copy)]
pub(super) struct Arc {
    pub from: u32,
    pub to: u32,
    /// From two sources. The first's `seen` is above 0.
    pub sightings: [Sightings; 2],
    /// A first guess, and then the result. Above 0.
    pub flow: f64,
}

/// Says whether the graph was simple enough. Node 0 stands for all outside it.
pub(super) fn find_likeliest(nodes: u32, arcs: &mut [Arc]) -> bool {
    let Some(network) = Network::new(nodes, arcs.iter().map(|arc| (arc.from, arc.to))) else { return false };
    let mut slacks: Vec<f64> = arcs.iter().map(|arc| arc.weighed().0 / arc.flow).collect();
    let mut conductances = vec![0.0; arcs.len()];
    for _ in 0..STEPS {
        let mut currents = vec![0.0; nodes as usize];
        for ((arc, slack), conductance) in arcs.iter().zip(&slacks).zip(&mut conductances) {
            let (seen, exposure) = arc.weighed();
            let at_level_prices = arc.flow + (seen - arc.flow * exposure) / slack;
            currents[arc.from as usize] -= at_level_prices;
            currents[arc.to as usize] += at_level_prices;
            *conductance = arc.flow / slack;
        }
        let prices = network.voltages(&conductances, currents);
        // A step that overshoots is cut short. That upsets the balance, which the next step restores.
        let near = |old: f64, new: f64| new.max(old / MOST_CHANGE).min(old * MOST_CHANGE * MOST_CHANGE);
        for (arc, slack) in arcs.iter_mut().zip(&mut slacks) {
            let (seen, exposure) = arc.weighed();
            let new_slack = exposure + prices[arc.to as usize] - prices[arc.from as usize];
            arc.flow = near(arc.flow, arc.flow + (seen - arc.flow * new_slack) / *slack);
            *slack = near(*slack, new_slack);
        }
    }
    true
}

impl Arc {
    /// Its sightings and exposure in all, at the present flow.
    fn weighed(&self) -> (f64, f64) {
        self.sightings.iter().fold((0.0, 0.0), |(seen, exposure), it| {
            let weight = 1.0 / (1.0 + it.doubt * (it.seen + it.exposure * self.flow) / 2.0);
            (seen + weight * it.seen, exposure + weight * it.exposure)
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn arc(from: u32, to: u32, seen: f64, exposure: f64) -> Arc {
        Arc { from, to, sightings: [Sightings { seen, exposure, doubt: 0.0 }, Sightings::default()], flow: 1.0 }
    }

    fn assert_flows<const N: usize>(nodes: u32, mut arcs: [Arc; N], expected: [f64; N]) {
        assert!(find_likeliest(nodes, &mut arcs));
        let flows = arcs.map(|arc| arc.flow);
        assert!(flows.iter().zip(expected).all(|(flow, expected)| (flow / expected - 1.0).abs() < 0.02), "{flows:?}");
    }

    #[test]
    fn arcs_in_a_row_pool_their_sightings() {
        assert_flows(3, [arc(0, 1, 90.0, 1.0), arc(1, 2, 1e-6, 2.0), arc(2, 0, 30.0, 3.0)], [20.0; 3]);
    }

    #[test]
    fn an_arc_that_cannot_be_seen_carries_what_the_others_leave() {
        let arcs = [arc(0, 1, 1e3, 1.0), arc(1, 2, 300.0, 1.0), arc(1, 2, 0.1, 0.0), arc(2, 0, 1e3, 1.0)];
        assert_flows(3, arcs, [1000.0, 300.0, 700.0, 1000.0]);
    }

    #[test]
    fn a_loop_goes_round_more_often_than_it_is_entered() {
        let arcs = [arc(0, 1, 50.0, 5.0), arc(1, 2, 5e3, 1.0), arc(2, 1, 0.1, 0.0), arc(2, 0, 50.0, 5.0)];
        assert_flows(3, arcs, [10.0, 5000.0, 4990.0, 10.0]);
    }
}
