mod callgrind;
mod cross;
mod options;
mod soak;
mod stock;
