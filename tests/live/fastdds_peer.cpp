// A Fast DDS participant that passes serialised messages on, for tests/live/fastdds.py.
//
// Usage: peer DOMAIN loopback|multicast FOLDER
// Reads:   publish|subscribe TOPIC TYPE reliable|best_effort volatile|latched USER_DATA
//          send TOPIC FILE
// Prints:  matched TOPIC
//          message TOPIC FILE
//          participant|writer|reader TOPIC GUID USER_DATA
#include <atomic>
#include <fastdds/dds/domain/DomainParticipant.hpp>
#include <fastdds/dds/domain/DomainParticipantFactory.hpp>
#include <fastdds/dds/domain/DomainParticipantListener.hpp>
#include <fastdds/dds/publisher/DataWriter.hpp>
#include <fastdds/dds/publisher/Publisher.hpp>
#include <fastdds/dds/subscriber/DataReader.hpp>
#include <fastdds/dds/subscriber/Subscriber.hpp>
#include <fastdds/rtps/transport/UDPv4TransportDescriptor.h>
#include <fstream>
#include <iostream>
#include <thread>

using namespace eprosima::fastdds::dds;
namespace rtps = eprosima::fastrtps::rtps;
using std::string;

void print(const string& line) { printf("%s\n", line.c_str()), fflush(stdout); }

// A sample is a string that holds the whole payload, with its encapsulation.
struct Bytes : TopicDataType {
    explicit Bytes(const string& name) {
        setName(name.c_str());
        m_typeSize = 4;
        m_isGetKeyDefined = false;
        auto_fill_type_object(false);
        auto_fill_type_information(false);
    }
    bool serialize(void* data, rtps::SerializedPayload_t* payload) override {
        auto& bytes = *static_cast<string*>(data);
        payload->encapsulation = CDR_LE;
        payload->length = bytes.copy(reinterpret_cast<char*>(payload->data), bytes.size());
        return true;
    }
    bool deserialize(rtps::SerializedPayload_t* payload, void* data) override {
        static_cast<string*>(data)->assign(reinterpret_cast<char*>(payload->data), payload->length);
        return true;
    }
    std::function<uint32_t()> getSerializedSizeProvider(void* data) override {
        return [data] { return static_cast<string*>(data)->size(); };
    }
    void* createData() override { return new string; }
    void deleteData(void* data) override { delete static_cast<string*>(data); }
    bool getKey(void*, rtps::InstanceHandle_t*, bool) override { return false; }
};

void print_endpoint(const string& kind, const string& topic, const rtps::GUID_t& guid,
                    const std::vector<rtps::octet>& user_data) {
    char hex[33];
    for (int i = 0; i < 16; i++)
        sprintf(hex + 2 * i, "%02x", i < 12 ? guid.guidPrefix.value[i] : guid.entityId.value[i - 12]);
    print(kind + " " + topic + " " + hex + " " + string(user_data.begin(), user_data.end()));
}

struct Listener : DomainParticipantListener {
    void on_participant_discovery(DomainParticipant*, rtps::ParticipantDiscoveryInfo&& found) override {
        if (found.status == rtps::ParticipantDiscoveryInfo::DISCOVERED_PARTICIPANT)
            print_endpoint("participant", "-", found.info.m_guid, found.info.m_userData.data_vec());
    }
    void on_publisher_discovery(DomainParticipant*, rtps::WriterDiscoveryInfo&& found) override {
        if (found.status == rtps::WriterDiscoveryInfo::DISCOVERED_WRITER)
            print_endpoint("writer", found.info.topicName().c_str(), found.info.guid(),
                           found.info.m_qos.m_userData.data_vec());
    }
    void on_subscriber_discovery(DomainParticipant*, rtps::ReaderDiscoveryInfo&& found) override {
        if (found.status == rtps::ReaderDiscoveryInfo::DISCOVERED_READER)
            print_endpoint("reader", found.info.topicName().c_str(), found.info.guid(),
                           found.info.m_qos.m_userData.data_vec());
    }
    void on_publication_matched(DataWriter* writer, const PublicationMatchedStatus& status) override {
        if (status.current_count_change > 0) print("matched " + writer->get_topic()->get_name());
    }
    void on_subscription_matched(DataReader* reader, const SubscriptionMatchedStatus& status) override {
        if (status.current_count_change > 0) print("matched " + reader->get_topicdescription()->get_name());
    }
};

// The settings of rmw_fastrtps. Socket buffers keep their defaults, as they do there.
template <class Qos>
Qos configure(Qos qos, const string& reliability, const string& durability, const string& user_data) {
    qos.reliability().kind = reliability == "reliable" ? RELIABLE_RELIABILITY_QOS : BEST_EFFORT_RELIABILITY_QOS;
    qos.durability().kind = durability == "latched" ? TRANSIENT_LOCAL_DURABILITY_QOS : VOLATILE_DURABILITY_QOS;
    qos.history().depth = 10;
    qos.endpoint().history_memory_policy = rtps::PREALLOCATED_WITH_REALLOC_MEMORY_MODE;
    qos.data_sharing().off();
    qos.user_data().data_vec({user_data.begin(), user_data.end()});
    return qos;
}

int main(int, char** arguments) {
    DomainParticipantQos qos;  // As it is, it has ROS 2's default transports and discovery.
    if (string(arguments[2]) != "multicast") {
        auto udp = std::make_shared<eprosima::fastdds::rtps::UDPv4TransportDescriptor>();
        qos.transport().use_builtin_transports = false;
        qos.transport().user_transports.push_back(udp);
        // A unicast locator of its own turns multicast off. With no initial peer it would announce
        // itself by multicast, so it is given its own address.
        udp->interfaceWhiteList.push_back("127.0.0.1");
        rtps::Locator_t loopback;
        rtps::IPLocator::setIPv4(loopback, 127, 0, 0, 1);
        qos.wire_protocol().builtin.metatrafficUnicastLocatorList.push_back(loopback);
        qos.wire_protocol().builtin.initialPeersList.push_back(loopback);
        qos.wire_protocol().builtin.discovery_config.leaseDuration = {600, 0};  // Tests freeze it.
    }
    Listener listener;
    auto factory = DomainParticipantFactory::get_instance();
    auto mask = StatusMask::publication_matched() << StatusMask::subscription_matched();
    auto participant = factory->create_participant(atoi(arguments[1]), qos, &listener, mask);
    auto publisher = participant->create_publisher(PUBLISHER_QOS_DEFAULT);
    auto subscriber = participant->create_subscriber(SUBSCRIBER_QOS_DEFAULT);

    std::map<string, Topic*> topics;
    std::map<string, DataWriter*> writers;
    DataReader* readers[32];
    std::atomic<int> reader_count{0};
    std::atomic<bool> done{false};
    std::thread taking([&] {
        string bytes;
        SampleInfo info;
        for (int number = 0; !done; std::this_thread::sleep_for(std::chrono::milliseconds(5)))
            for (int i = 0; i < reader_count; i++)
                while (readers[i]->take_next_sample(&bytes, &info) == ReturnCode_t::RETCODE_OK) {
                    if (!info.valid_data) continue;
                    string path = string(arguments[3]) + "/" + std::to_string(number++);
                    std::ofstream(path, std::ios::binary) << bytes;
                    print("message " + readers[i]->get_topicdescription()->get_name() + " " + path);
                }
    });

    string verb, name, type, reliability, durability, user_data, path;
    while (std::cin >> verb >> name) {
        if (verb == "send") {
            std::getline(std::cin >> std::ws, path);
            std::ifstream file(path, std::ios::binary | std::ios::ate);
            string bytes(file.tellg(), 0);
            file.seekg(0).read(&bytes[0], bytes.size());
            writers.at(name)->write(&bytes);
            continue;
        }
        std::cin >> type >> reliability >> durability >> user_data;
        if (participant->find_type(type).empty()) TypeSupport(new Bytes(type)).register_type(participant);
        if (!topics.count(name)) topics[name] = participant->create_topic(name, type, TOPIC_QOS_DEFAULT);
        if (verb == "publish") {
            auto writing = configure(DATAWRITER_QOS_DEFAULT, reliability, durability, user_data);
            writers[name] = publisher->create_datawriter(topics[name], writing);
        } else {
            auto reading = configure(DATAREADER_QOS_DEFAULT, reliability, durability, user_data);
            readers[reader_count] = subscriber->create_datareader(topics[name], reading);
            reader_count++;
        }
    }
    done = true;
    taking.join();
    participant->delete_contained_entities();
    factory->delete_participant(participant);
}
