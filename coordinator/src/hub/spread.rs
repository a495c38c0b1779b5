//! Divides a sweep's points over hosts.

use pgduel_model::job::{Selector, Task};
use pgduel_model::plan::Point;

/// Deals them from the largest down, to and fro, so that all get as many, and about as much.
pub(super) fn tasks(points: &[Point], hosts: Vec<Selector>) -> Vec<Task> {
    let mut tasks: Vec<_> = hosts.into_iter().take(points.len()).map(Task::new).collect();
    let mut largest_first: Vec<_> = (0..points.len()).collect();
    largest_first.sort_by_key(|index| std::cmp::Reverse(points[*index].size()));
    let there_and_back = (0..tasks.len()).chain((0..tasks.len()).rev());
    for (point, task) in largest_first.into_iter().zip(there_and_back.cycle()) {
        tasks[task].points.push(point);
    }
    tasks.iter_mut().for_each(|task| task.points.sort_unstable());
    tasks
}
