#include "examples/store/store_impl.h"

namespace store {

template class Store<mvcckit::TransactionTable<>>;
template class Connection<mvcckit::TransactionTable<>>;
template class Transaction<mvcckit::TransactionTable<>>;
template class Store<mvcckit::CsnTable<>>;
template class Connection<mvcckit::CsnTable<>>;
template class Transaction<mvcckit::CsnTable<>>;

}  // namespace store
