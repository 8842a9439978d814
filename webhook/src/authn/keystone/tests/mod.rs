mod cloud;
mod faults;
mod load;
mod peers;
mod properties;
