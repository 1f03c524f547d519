//! Tiled Cholesky factorisation as a dataflow graph, under each scheduler, with its table of timers.

use std::cell::RefCell;
use std::rc::Rc;

use maquette_analysis::Timers;
use maquette_tasks::scheduler::NAMED;
use maquette_tasks::{Config, Future, LaunchError, Launcher, Tasks};

const TILES: usize = 8;
const SIDE: usize = 8;

type Tile = [[f64; SIDE]; SIDE];

/// A symmetric matrix that its diagonal makes positive definite.
fn entry(row: usize, column: usize) -> f64 {
    1.0 / (1 + row.abs_diff(column)) as f64 + if row == column { 20.0 } else { 0.0 }
}

fn dot(one: &[f64], other: &[f64]) -> f64 {
    one.iter().zip(other).map(|(one, other)| one * other).sum()
}

/// L, where L Lᵀ is the tile.
fn potrf(tiles: &[Tile]) -> Tile {
    let mut lower = [[0.0; SIDE]; SIDE];
    for row in 0..SIDE {
        for column in 0..=row {
            let rest = tiles[0][row][column] - dot(&lower[row][..column], &lower[column]);
            lower[row][column] = if row == column { rest.sqrt() } else { rest / lower[column][column] };
        }
    }
    lower
}

/// X, where X Lᵀ is the first tile and L the second.
fn trsm(tiles: &[Tile]) -> Tile {
    tiles[0].map(|mut row| {
        for (column, lower) in tiles[1].iter().enumerate() {
            row[column] = (row[column] - dot(&row[..column], lower)) / lower[column];
        }
        row
    })
}

/// The first tile, less the second times the transpose of the third.
fn gemm(tiles: &[Tile]) -> Tile {
    std::array::from_fn(|row| {
        std::array::from_fn(|column| tiles[0][row][column] - dot(&tiles[1][row], &tiles[2][column]))
    })
}

/// Each task declares the operations of a tile 64 times as wide as the one that it computes.
async fn kernel(
    tasks: &Tasks,
    name: &'static str,
    cubes: f64,
    inputs: &[&Future<Tile>],
    work: fn(&[Tile]) -> Tile,
) -> Future<Tile> {
    let body = move |tasks: Tasks, tiles: Vec<Tile>| async move {
        tasks.compute(cubes * ((64 * SIDE) as f64).powi(3)).await;
        work(&tiles)
    };
    tasks.dataflow(inputs.iter().map(|&input| input.clone()).collect(), name, body).await
}

/// The rows of the lower factor, up to the diagonal's tile.
pub(crate) async fn cholesky(tasks: Tasks) -> Vec<Vec<f64>> {
    let tile = |i, j| {
        Future::ready(std::array::from_fn(|row| {
            std::array::from_fn(|column| entry(i * SIDE + row, j * SIDE + column))
        }))
    };
    let mut a: Vec<Vec<Future<Tile>>> = (0..TILES).map(|i| (0..=i).map(|j| tile(i, j)).collect()).collect();
    for k in 0..TILES {
        a[k][k] = kernel(&tasks, "potrf", 1.0 / 3.0, &[&a[k][k]], potrf).await;
        for i in k + 1..TILES {
            a[i][k] = kernel(&tasks, "trsm", 1.0, &[&a[i][k], &a[k][k]], trsm).await;
            for j in k + 1..=i {
                let (name, cubes) = if i == j { ("syrk", 1.0) } else { ("gemm", 2.0) };
                a[i][j] = kernel(&tasks, name, cubes, &[&a[i][j], &a[i][k], &a[j][k]], gemm).await;
            }
        }
    }
    let mut rows = Vec::new();
    for band in a {
        let tiles = tasks.get(tasks.when_all(band)).await;
        rows.extend((0..SIDE).map(|row| tiles.iter().flat_map(|tile| tile[row]).collect()));
    }
    rows
}

fn main() -> Result<(), LaunchError> {
    for (place, &(name, scheduler)) in NAMED.iter().enumerate() {
        let timers = Rc::new(RefCell::new(Timers::default()));
        let config = Config { workers: Some(8), scheduler: Rc::new(scheduler), ..Config::default() };
        let run = Launcher::new(1).config(config).observe(timers.clone()).run(cholesky)?;
        for (row, own) in run.result.iter().enumerate() {
            for (column, other) in run.result[..=row].iter().enumerate() {
                assert!((dot(own, other) - entry(row, column)).abs() < 1e-12);
            }
        }
        if place == 0 {
            println!("{}work {}, span {}\n", timers.borrow(), run.runtime.work(), run.runtime.span());
        }
        println!("{name:<16} {} on 8 workers", run.time);
    }
    Ok(())
}

#[test]
fn it_runs() {
    main().unwrap();
}
