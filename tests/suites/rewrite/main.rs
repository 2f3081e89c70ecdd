mod callgrind;
mod cross;
mod options;
mod soak;
mod staying;
mod stock;
