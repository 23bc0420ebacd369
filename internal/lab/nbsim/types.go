package nbsim

// The labels of the models that others refer to.
const (
	regionType       = "dcim.region"
	siteGroupType    = "dcim.sitegroup"
	rackGroupType    = "dcim.rackgroup"
	siteType         = "dcim.site"
	locationType     = "dcim.location"
	rackType         = "dcim.rack"
	manufacturerType = "dcim.manufacturer"
	deviceTypeType   = "dcim.devicetype"
	templateType     = "dcim.interfacetemplate"
	roleType         = "dcim.devicerole"
	platformType     = "dcim.platform"
	deviceType       = "dcim.device"
	interfaceType    = "dcim.interface"
	macType          = "dcim.macaddress"
	cableType        = "dcim.cable"

	tenantType      = "tenancy.tenant"
	contactType     = "tenancy.contact"
	contactRoleType = "tenancy.contactrole"

	clusterTypeType  = "virtualization.clustertype"
	clusterGroupType = "virtualization.clustergroup"
	clusterType      = "virtualization.cluster"
	vmTypeType       = "virtualization.virtualmachinetype"
	vmType           = "virtualization.virtualmachine"
	vmInterfaceType  = "virtualization.vminterface"
	diskType         = "virtualization.virtualdisk"

	vrfType       = "ipam.vrf"
	vlanGroupType = "ipam.vlangroup"
	vlanType      = "ipam.vlan"
	prefixType    = "ipam.prefix"
	rangeType     = "ipam.iprange"
	ipType        = "ipam.ipaddress"

	tagType         = "extras.tag"
	customFieldType = "extras.customfield"
	choiceSetType   = "extras.customfieldchoiceset"
	contextType     = "extras.configcontext"
	profileType     = "extras.configcontextprofile"
	webhookType     = "extras.webhook"
	eventRuleType   = "extras.eventrule"

	changeType = "core.objectchange"
	jobType    = "core.job"

	userType       = "users.user"
	groupType      = "users.group"
	tokenType      = "users.token"
	permissionType = "users.objectpermission"
)
